package ingress

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
)

// newHTTP1Server returns the server for HTTP/1.1.
func (r *Receiver) newHTTP1Server(log *slog.Logger) *fasthttp.Server {
	return &fasthttp.Server{
		Handler:      r.serveFastHTTP,
		ErrorHandler: rejectMalformedRequest,
		Logger:       slog.NewLogLogger(log.Handler(), slog.LevelDebug),

		ReadBufferSize: maxHeaderBytes, WriteBufferSize: 1 << 10,
		ReadTimeout: clientTimeout, WriteTimeout: clientTimeout, IdleTimeout: idleTimeout,

		StreamRequestBody:            true, // bodyReader limits the bytes in memory
		DisablePreParseMultipartForm: true, // a form is opaque event data
		SecureErrorLogMessage:        true,
		LazyRequestTime:              true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
	}
}

func (r *Receiver) serveFastHTTP(ctx *fasthttp.RequestCtx) {
	rc := requestContextPool.Get().(*requestContext)
	defer requestContextPool.Put(rc)
	header := &ctx.Request.Header
	header.SetNoDefaultContentType(true)
	rc.method, rc.path, rc.isTLS = header.Method(), ctx.Path(), ctx.IsTLS()
	rc.message.Reset()
	for key, value := range header.All() {
		rc.message.Headers = append(rc.message.Headers, cloudevent.Header{Key: key, Value: value})
	}
	rc.body.raw = rawBodyReader{Reader: ctx.RequestBodyStream(), length: header.ContentLength()}
	rc.body.encoding = header.ContentEncoding()
	if rc.body.raw.Reader == nil {
		rc.body.raw.Reader = http.NoBody
	}

	r.handleRequest(rc)
	rc.response.writeToFastHTTP(ctx)
	if !r.Ready.Load() {
		ctx.SetConnectionClose()
	}
}

func (resp *response) writeToFastHTTP(ctx *fasthttp.RequestCtx) {
	ctx.SetStatusCode(resp.status)
	for _, h := range resp.headers {
		ctx.Response.Header.SetCanonical(h.Key, h.Value)
	}
	if resp.body != "" {
		ctx.SetBodyString(resp.body)
	}
}

// rejectMalformedRequest responds to a request that fasthttp could not parse.
func rejectMalformedRequest(ctx *fasthttp.RequestCtx, err error) {
	var resp response
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		resp.setStatus(http.StatusRequestHeaderFieldsTooLarge,
			fmt.Sprintf("the headers exceed the limit of %d bytes: send this event in structured mode", maxHeaderBytes))
	} else if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		resp.setStatus(http.StatusRequestTimeout, fmt.Sprintf("timed out after %s reading the request", clientTimeout))
	} else {
		resp.setStatus(http.StatusBadRequest, fmt.Sprintf("not a valid HTTP/1.1 request: %.200q", err))
	}
	resp.writeToFastHTTP(ctx)
}
