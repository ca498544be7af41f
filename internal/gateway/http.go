package gateway

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
)

var nameForm = regexp.MustCompile(`^[a-z2-7]{26}$`)

const (
	noSuchRoute = "There is nothing at this address. Its environment may have been released."
	notAnswered = "The service at this address is not answering. It may be restarting; try again shortly."
)

func (g *Gateway) serveHTTP(w http.ResponseWriter, request *http.Request) {
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: request.Host}).Hostname()), ".")
	name, ours := strings.CutSuffix(host, "."+g.front.domain)
	if !ours || !nameForm.MatchString(name) {
		http.Error(w, noSuchRoute, http.StatusNotFound)
		return
	}
	r, err := g.find(request.Context(), name)
	switch {
	case err != nil:
		http.Error(w, notAnswered, http.StatusServiceUnavailable)
	case r == nil || r.proxy == nil:
		http.Error(w, noSuchRoute, http.StatusNotFound)
	default:
		ctx, done := untilDropped(request.Context(), w)
		defer done()
		r.proxy.ServeHTTP(w, request.WithContext(ctx))
	}
}

// untilDropped ends a call when the route cuts its connection to the instance.
// The proxy would not notice while it is writing to a client that does not read,
// or after the instance has closed its half of a websocket.
func untilDropped(ctx context.Context, w http.ResponseWriter) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := func() bool { return true }
	interrupted := make(chan struct{})
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		if c, ok := info.Conn.(*connection); ok && stop() {
			stop = context.AfterFunc(c.dropped, func() {
				defer close(interrupted)
				cancel()
				// A moment's grace lets an error page through.
				_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second))
			})
		}
	}}
	return httptrace.WithClientTrace(ctx, trace), func() {
		if !stop() {
			<-interrupted
		}
		cancel()
	}
}

// newProxy gives each route a transport of its own, so that no connection
// serves two environments, even if one inherits the other's address.
func (g *Gateway) newProxy(r *route) http.Handler {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, target string) (net.Conn, error) {
			c, err := r.dial(ctx, target)
			if err != nil {
				return nil, err
			}
			return c, nil
		},
		MaxIdleConnsPerHost: 256, // with fewer than there are clients, most calls would dial
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
	}
	return &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.RawQuery = "http", p.In.URL.RawQuery
			p.SetXForwarded()
			if g.front.secure {
				p.Out.Header.Set("X-Forwarded-Proto", "https")
			}
		},
		Transport:  balancer{r, transport},
		BufferPool: &copyBuffers,
		ErrorLog:   slog.NewLogLogger(g.options.Logger.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, errClosed) {
				http.Error(w, noSuchRoute, http.StatusNotFound)
				return
			}
			http.Error(w, notAnswered, http.StatusBadGateway)
		},
	}
}

// buffers spares the proxy a large allocation for every call.
type buffers struct{ pool sync.Pool }

type buffer [32 << 10]byte

var copyBuffers = buffers{sync.Pool{New: func() any { return new(buffer) }}}

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

// balancer chooses the instance for each call. The route alone decides that:
// whatever host the client put in its URL is replaced.
type balancer struct {
	route     *route
	transport *http.Transport
}

func (b balancer) RoundTrip(request *http.Request) (response *http.Response, err error) {
	err = b.route.attempt(request.Context(), func(target string) error {
		try := new(*request) // the headers are not changed, so they need no copy
		try.URL = new(*request.URL)
		try.URL.Host = target
		if try.Body != nil {
			// A failed dial has read none of the body, but closes it.
			try.Body = io.NopCloser(request.Body)
		}
		response, err = b.transport.RoundTrip(try) //nolint:bodyclose // the proxy closes it
		return err
	})
	return response, err
}
