// Package httpsender sends one event in one HTTP request, and classifies the result.
package httpsender

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/kafkasink-dev/sink/internal/cloudevent"
	"github.com/kafkasink-dev/sink/internal/netutil"
	"github.com/kafkasink-dev/sink/internal/redact"
	"github.com/kafkasink-dev/sink/internal/relay/format"
)

// DefaultTimeout is the default timeout of one attempt.
const DefaultTimeout = 30 * time.Second

// maxConnectionAge lets a Service's new pods receive a share of a busy Sender's requests.
const maxConnectionAge = time.Minute

// Options describe a destination. Only URL is required.
type Options struct {
	URL       *url.URL
	RootCAs   *x509.CertPool     // nil: the system's
	Mode      cloudevent.Mode    // "" is binary
	Binding   cloudevent.Binding // HTTP or PercentHTTP
	Timeout   time.Duration      // of one attempt; 0 is DefaultTimeout
	Namespace string             // sent as Kn-Namespace
	// Token, if set, returns each request's bearer token.
	Token func() (string, error)
	// DenyLocalAddresses rejects loopback and link-local destinations.
	DenyLocalAddresses bool
}

// Sender makes single attempts at one destination. It follows no redirects.
type Sender struct {
	options     Options
	uri         *fasthttp.URI
	uriErr      error // fasthttp rejects some URLs that net/url accepts
	redactedURL string
	secrets     redact.Secrets
	client      *fasthttp.HostClient
	buffers     sync.Pool
}

// requestBuffers is the reusable memory of one attempt.
type requestBuffers struct {
	request  fasthttp.Request
	response fasthttp.Response
	message  cloudevent.Message
	body     bytes.Buffer
}

// New returns a Sender. Idle connections close automatically.
func New(options Options) *Sender {
	options.Mode, options.Timeout = cmp.Or(options.Mode, cloudevent.Binary), cmp.Or(options.Timeout, DefaultTimeout)
	d := newDialer(options.URL, &tls.Config{RootCAs: options.RootCAs, ServerName: options.URL.Hostname()})
	if options.DenyLocalAddresses {
		d.Control = netutil.DenyLocalAddresses
	}
	uri := new(fasthttp.URI)
	uriErr := uri.Parse(nil, []byte(options.URL.String()))
	return &Sender{
		uriErr:      uriErr,
		options:     options,
		uri:         uri,
		redactedURL: redact.URL(options.URL.String()),
		secrets:     redact.FindSecrets(options.URL.String()),
		buffers:     sync.Pool{New: func() any { return new(requestBuffers) }},
		client: &fasthttp.HostClient{
			Addr: d.addr, IsTLS: d.tls != nil, Name: "kafkasink",
			DialTimeout:            d.dial,
			MaxConns:               math.MaxInt32, // callers bound their requests
			ReadBufferSize:         16 << 10,      // also the limit on response headers
			MaxConnDuration:        maxConnectionAge,
			DisablePathNormalizing: true,
			SecureErrorLogMessage:  true,
			StreamResponseBody:     true, // so that an unbounded response body is not buffered
			// Only a request that was never written is repeated here. Any other counts as an attempt.
			MaxIdemponentCallAttempts: math.MaxInt32,
			RetryIfErr: func(_ *fasthttp.Request, _ int, err error) (_, retry bool) {
				return false, errors.Is(err, errStaleConnection)
			},
		},
	}
}

// String returns the destination's URL without its user, password and query values.
func (s *Sender) String() string { return s.redactedURL }

// Send makes one attempt. With a maxReplyBytes above 0 it requests a reply event of at most that many bytes.
func (s *Sender) Send(e *cloudevent.Event, maxReplyBytes int) Result {
	if s.uriErr != nil {
		return s.classifyError(s.uriErr)
	}
	b := s.buffers.Get().(*requestBuffers)
	defer s.buffers.Put(b)
	defer b.response.Reset() // frees the connection, or closes it if the body is unread
	s.prepareRequest(b, e, maxReplyBytes > 0)
	var token string
	if s.options.Token != nil {
		var err error
		if token, err = s.options.Token(); err != nil {
			return newLocalErrorResult(err)
		}
		b.request.Header.Set("Authorization", "Bearer "+token)
	}
	if err := s.client.Do(&b.request, &b.response); err != nil {
		return s.classifyError(cmp.Or(getTLSAlert(&b.response), err))
	}

	result := Result{Status: b.response.StatusCode()}
	switch {
	case !result.IsDelivered():
		secrets := s.secrets.WithSecret(token)
		_ = b.readBody(format.MaxDetailBytes + secrets.GetMaxLength()) // after an error, the partial body is kept
		result.Detail = format.TruncateDetail(secrets.Redact(b.body.Bytes(), format.MaxDetailBytes))
		result.RetryAfter = parseRetryAfter(result.Status, string(b.response.Header.Peek("Retry-After")), time.Now())
	case maxReplyBytes > 0 && result.Status == fasthttp.StatusAccepted && b.hasEventHeaders():
		_ = b.readBody(format.MaxDetailBytes)
		result.ReplyErr = errors.New(
			"the response status is 202, which by Knative's data-plane contract has no reply: respond with 200")
	case maxReplyBytes > 0 && b.hasEventHeaders():
		if err := b.readBody(maxReplyBytes); err != nil {
			return s.classifyError(fmt.Errorf("reading the reply: %w", err))
		}
		result.Reply, result.ReplyErr = b.copyReply(s.options.Binding, maxReplyBytes)
	default:
		_ = b.readBody(format.MaxDetailBytes) // to keep the connection
	}
	return result
}

func (s *Sender) prepareRequest(b *requestBuffers, e *cloudevent.Event, requestsReply bool) {
	s.options.Binding.Encode(&b.message, e, s.options.Mode)
	request := &b.request
	request.Reset()
	request.SetURI(s.uri)
	request.SetTimeout(s.options.Timeout)
	request.SetBodyRaw(b.message.Body)
	request.Header.SetMethod(fasthttp.MethodPost)
	request.Header.SetNoDefaultContentType(true)
	for _, h := range b.message.Headers {
		request.Header.AddBytesKV(h.Key, h.Value)
	}
	if s.options.Namespace != "" {
		request.Header.Add("Kn-Namespace", s.options.Namespace)
	}
	if requestsReply {
		request.Header.Add("Prefer", "reply")
	}
	b.response.Header.SetNoDefaultContentType(true)
}

func (s *Sender) classifyError(err error) Result {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && slices.Contains(resourceErrors, errno) {
		return newLocalErrorResult(err)
	}
	if errors.Is(err, fasthttp.ErrTimeout) || errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("timeout: no response within %s", s.options.Timeout)
	} else if errors.Is(err, fasthttp.ErrConnectionClosed) {
		err = errors.New("the connection was closed before a response was received")
	}
	return Result{Detail: format.TruncateDetail(s.secrets.Redact([]byte(err.Error()), format.MaxDetailBytes))}
}

// resourceErrors mean that this process could not open a socket.
var resourceErrors = []syscall.Errno{syscall.EMFILE, syscall.ENFILE}

// readBody reads up to one byte more than limit.
func (b *requestBuffers) readBody(limit int) error {
	b.body.Reset()
	stream := b.response.BodyStream()
	if stream == nil || b.response.Header.ContentLength() == 0 {
		return nil
	}
	_, err := b.body.ReadFrom(io.LimitReader(stream, int64(limit)+1))
	if err == nil && b.body.Len() < min(limit, b.response.Header.ContentLength()) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (b *requestBuffers) hasEventHeaders() bool {
	b.message.Reset()
	for key, value := range b.response.Header.All() {
		b.message.Headers = append(b.message.Headers, cloudevent.Header{Key: key, Value: value})
	}
	return cloudevent.HTTP.HasEventHeaders(&b.message)
}

// copyReply returns a copy of the event in the response, without the response's other headers.
func (b *requestBuffers) copyReply(binding cloudevent.Binding, limit int) (*cloudevent.Message, error) {
	if b.body.Len() > limit {
		return nil, fmt.Errorf("%w: over %d bytes", ErrReplyTooLarge, limit)
	}
	b.message.Body = b.body.Bytes()
	e := cloudevent.Event{MaxExtensions: cloudevent.IngressMaxExtensions}
	if err := binding.Decode(&e, &b.message); err != nil {
		return nil, err
	}
	var encoded, reply cloudevent.Message
	cloudevent.HTTP.Encode(&encoded, &e, e.Mode())
	reply.CopyFrom(&encoded)
	return &reply, nil
}
