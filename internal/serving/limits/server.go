package limits

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

const (
	headTimeout = 10 * time.Second
	idleTimeout = 2 * time.Minute
)

// Server returns a server whose handler finds a [Call] in each request's context.
// It is to serve a [Limiter.Listener].
func (l *Limiter) Server(handler http.Handler) *http.Server {
	return &http.Server{
		// ReadTimeout ends with the body, so it does not bound a long poll or a stream.
		ReadHeaderTimeout: headTimeout, ReadTimeout: l.options.Stall, IdleTimeout: idleTimeout,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(handler, w, r) }),
	}
}

func (l *Limiter) serve(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	call := &Call{limiter: l, bytes: headSize(r)}
	out := &writer{ResponseWriter: w, ctx: r.Context(), call: call, multiplexed: r.ProtoMajor > 1}
	r = r.WithContext(context.WithValue(r.Context(), callKey{}, call))
	if r.ContentLength != 0 {
		out.body = &body{ReadCloser: r.Body, call: call}
		r.Body = out.body
	}
	defer out.finish()
	handler.ServeHTTP(out, r)
}

func headSize(r *http.Request) int64 {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return int64(size)
}

// body counts a request's body against its caller as it arrives.
type body struct {
	io.ReadCloser
	call  *Call
	ended bool
}

func (b *body) Read(p []byte) (int, error) {
	b.call.hold(0)
	n, err := b.ReadCloser.Read(p)
	b.ended = errors.Is(err, io.EOF)
	if refusal := b.call.receive(n); refusal != nil {
		return n, refusal
	}
	return n, err
}
