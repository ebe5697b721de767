package ingress

import (
	"io"
	"log/slog"
	"net/http"
)

// newHTTP2Server returns the server for HTTP/2, which fasthttp does not support.
func (r *Receiver) newHTTP2Server(log *slog.Logger) *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			growStack(0)
			if !r.Ready.Load() {
				w.Header().Set("Connection", "close") // sent as GOAWAY
			}
			r.ServePath(w, request, request.URL.Path)
		}),
		Protocols: protocols,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: http2MaxStreams, MaxReadFrameSize: 64 << 10, WriteByteTimeout: clientTimeout,
			MaxReceiveBufferPerConnection: http2WindowBytes, MaxReceiveBufferPerStream: http2WindowBytes,
		},
		MaxHeaderBytes: maxHeaderBytes, ReadTimeout: clientTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

// growStack grows the stack of a stream's new goroutine in one step, while there is
// little to copy. Incremental growth costs a tenth of a request's CPU time.
//
//go:noinline
func growStack(i int) byte {
	var frame [5 << 10]byte
	return frame[i]
}

// ServePath handles a net/http request with the route at path.
func (r *Receiver) ServePath(w http.ResponseWriter, request *http.Request, path string) {
	rc := requestContextPool.Get().(*requestContext)
	defer requestContextPool.Put(rc)
	rc.method, rc.path, rc.isTLS = []byte(request.Method), []byte(path), request.TLS != nil
	rc.message.SetHeaders(request.Header)
	rc.body.raw = rawBodyReader{Reader: request.Body, length: int(request.ContentLength)}
	rc.body.encoding = rc.message.Header("content-encoding")

	r.handleRequest(rc)
	for _, h := range rc.response.headers {
		w.Header()[string(h.Key)] = []string{string(h.Value)}
	}
	w.WriteHeader(rc.response.status)
	_, _ = io.WriteString(w, rc.response.body) // it fails only if the client has disconnected
}
