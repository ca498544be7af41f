package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usherq/usher/internal/wait"
)

const (
	dialTimeout = 2 * time.Second
	redialEvery = 100 * time.Millisecond
)

var (
	errClosed      = errors.New("the route is closed")
	errUnreachable = errors.New("no instance answers")
)

// route is a route as one replica serves it.
type route struct {
	environment string
	port        int
	patience    time.Duration
	proxy       http.Handler
	// used is set by traffic, and cleared when that has been reported.
	used atomic.Bool
	turn atomic.Int64

	mu          sync.Mutex
	record      record
	closed      bool
	connections map[*connection]struct{}
	listener    net.Listener // nil until the TCP port is bound
	warned      bool
}

func (g *Gateway) newRoute(stored record) *route {
	r := &route{
		environment: stored.Environment, port: stored.Port, patience: g.patience,
		record: stored, connections: map[*connection]struct{}{},
	}
	if r.port == 0 {
		r.proxy = g.newProxy(r)
	}
	return r
}

// update leaves open connections alone, so that a check that flaps cuts nobody
// off, except those to a demoted primary: two must never take writes at once.
func (r *route) update(stored record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record = stored
	r.dropUnwanted()
}

func (r *route) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.listener != nil {
		_ = r.listener.Close()
	}
	r.dropUnwanted()
}

func (r *route) wants(target string) bool {
	return !r.closed && (r.record.Primary == "" || r.record.Primary == target)
}

func (r *route) dropUnwanted() {
	for c := range r.connections {
		if !r.wants(c.target) {
			_ = c.Conn.Close()
			delete(r.connections, c)
			c.drop()
		}
	}
}

// attempt calls try with each target in turn, for as long as it reports
// errUnreachable. It waits a little for a target that answers, so that a client
// who arrives during a promotion or a move is late rather than refused.
func (r *route) attempt(ctx context.Context, try func(target string) error) error {
	deadline := time.Now().Add(r.patience)
	first := int(r.turn.Add(1))
	for {
		r.mu.Lock()
		targets, closed := r.record.Targets, r.closed
		r.mu.Unlock()
		if closed {
			return errClosed
		}
		for i := range targets {
			if err := try(targets[(first+i)%len(targets)]); !errors.Is(err, errUnreachable) {
				return err
			}
		}
		if time.Now().After(deadline) {
			return errUnreachable
		}
		if !wait.For(ctx, redialEvery) {
			return context.Cause(ctx)
		}
	}
}

// dial is the only place where the gateway opens a connection.
func (r *route) dial(ctx context.Context, target string) (*connection, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", target)
	if err != nil {
		return nil, errUnreachable
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.wants(target) {
		_ = conn.Close()
		return nil, errUnreachable
	}
	c := &connection{Conn: conn, route: r, target: target}
	c.dropped, c.drop = context.WithCancel(context.WithoutCancel(ctx))
	r.connections[c] = struct{}{}
	r.used.Store(true)
	return c, nil
}

// connection leads to an instance. Its traffic marks the route as used.
type connection struct {
	net.Conn
	route  *route
	target string
	// dropped ends when the route cuts the connection off.
	dropped context.Context // a signal, for context.AfterFunc
	drop    context.CancelFunc
}

func (c *connection) Read(p []byte) (int, error)  { return c.count(c.Conn.Read(p)) }
func (c *connection) Write(p []byte) (int, error) { return c.count(c.Conn.Write(p)) }

func (c *connection) count(n int, err error) (int, error) {
	if n > 0 && !c.route.used.Load() {
		c.route.used.Store(true)
	}
	return n, err
}

func (c *connection) CloseWrite() error { return closeWrite(c.Conn) }

func (c *connection) Close() error {
	c.route.mu.Lock()
	delete(c.route.connections, c)
	c.route.mu.Unlock()
	return c.Conn.Close()
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
