package teststack

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Interceptor sees each HTTP request before the server does. It may answer by
// itself, wait, or call next, with another writer if it wants to alter the reply.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// FaultProxy stands in front of a real server and fails on demand.
type FaultProxy struct {
	Addr string // HOST:PORT
	URL  string // with the target's scheme, if it had one

	interceptor atomic.Pointer[Interceptor]
	requests    atomic.Int64

	mu   sync.Mutex
	down bool
	open map[net.Conn]struct{}
	peak int
}

// Proxy listens on loopback until the test ends. It relays HTTP to a target
// that begins with http://, and bytes to any other (HOST:PORT or redis://HOST:PORT).
func Proxy(t testing.TB, target string) *FaultProxy {
	t.Helper()
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &FaultProxy{Addr: inner.Addr().String(), open: map[net.Conn]struct{}{}}
	listener := &faultListener{Listener: inner, proxy: p}
	t.Cleanup(func() {
		_ = listener.Close()
		p.Down()
	})

	scheme, host, hasScheme := strings.Cut(target, "://")
	if p.URL = scheme + "://" + p.Addr; !hasScheme {
		host, p.URL = target, p.Addr
	}
	if scheme == "http" {
		go p.relayHTTP(listener, host)
	} else {
		go relayBytes(listener, host)
	}
	return p
}

// Intercept replaces the interceptor; nil removes it.
func (p *FaultProxy) Intercept(interceptor Interceptor) { p.interceptor.Store(&interceptor) }

// Drop cuts the open connections. New ones are served.
func (p *FaultProxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.open {
		_ = conn.Close()
	}
	clear(p.open)
}

// Down cuts the open connections, and every new one until Up.
func (p *FaultProxy) Down() {
	p.setDown(true)
	p.Drop()
}

// Up ends a Down.
func (p *FaultProxy) Up() { p.setDown(false) }

// Requests counts the HTTP requests so far.
func (p *FaultProxy) Requests() int { return int(p.requests.Load()) }

// PeakConnections is the most connections that were ever open at once.
func (p *FaultProxy) PeakConnections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.peak
}

func (p *FaultProxy) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

func (p *FaultProxy) relayHTTP(listener net.Listener, host string) {
	transport := &http.Transport{MaxIdleConnsPerHost: 8, DisableCompression: true}
	defer transport.CloseIdleConnections()
	relay := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: host})
			r.Out.Header.Del("Accept-Encoding") // so that interceptors can read replies
		},
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	}
	_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		next := http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
			// Otherwise a quick reply closes the body before the transport has read its end, and that cuts the reply.
			_ = http.NewResponseController(w).EnableFullDuplex()
			relay.ServeHTTP(to, r)
		})
		if interceptor := p.interceptor.Load(); interceptor != nil && *interceptor != nil {
			(*interceptor)(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	}))
}

func relayBytes(listener net.Listener, host string) {
	pour := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", host)
		if err != nil {
			_ = client.Close()
			continue
		}
		go pour(server, client)
		go pour(client, server)
	}
}

// faultListener keeps the proxy's list of open connections.
type faultListener struct {
	net.Listener
	proxy *FaultProxy
}

func (l *faultListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.proxy.admit(conn) {
			return &faultConn{Conn: conn, proxy: l.proxy}, nil
		}
		_ = conn.Close()
	}
}

func (p *FaultProxy) admit(conn net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.down {
		p.open[conn] = struct{}{}
		p.peak = max(p.peak, len(p.open))
	}
	return !p.down
}

type faultConn struct {
	net.Conn
	proxy *FaultProxy
}

func (c *faultConn) Close() error {
	c.proxy.mu.Lock()
	defer c.proxy.mu.Unlock()
	delete(c.proxy.open, c.Conn)
	return c.Conn.Close()
}
