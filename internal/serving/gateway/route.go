package gateway

import (
	"bufio"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 2 * time.Second
	// A call that is held looks for an instance again after a pause, which doubles.
	shortestPause = 5 * time.Millisecond
	longestPause  = 250 * time.Millisecond
	// mostHeld bounds the calls that wait for an instance of one route.
	mostHeld = 1024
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
	// used is set by traffic, and cleared when that has been reported.
	used atomic.Bool
	turn atomic.Int64
	held atomic.Int64

	mu          sync.Mutex
	record      record
	closed      bool
	connections map[*connection]struct{}
	// doubted holds the targets that were last seen to accept and hang up.
	doubted  map[string]bool
	listener net.Listener // nil until the TCP port is bound
	warned   bool
}

func (g *Gateway) newRoute(stored record) *route {
	return &route{
		environment: stored.Environment, port: stored.Port, patience: g.patience,
		record: stored, connections: map[*connection]struct{}{}, doubted: map[string]bool{},
	}
}

// update lets an instance that has left finish its calls, except a demoted
// primary: two must never take writes at once.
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

// offers reports whether a target may be given a new call.
func (r *route) offers(target string) bool {
	return !r.closed && slices.Contains(r.record.Targets, target)
}

// bars reports whether a target may not even finish its calls.
func (r *route) bars(target string) bool {
	return r.closed || r.record.Primary != "" && r.record.Primary != target
}

func (r *route) dropUnwanted() {
	for c := range r.connections {
		if r.bars(c.target) || c.idle && !r.offers(c.target) {
			if !c.idle { // its call may be stuck on a client that does not read
				_ = c.client.SetWriteDeadline(time.Now().Add(lingerTime))
			}
			close(c.cut)
			_ = c.Conn.Close()
			delete(r.connections, c)
		}
	}
	for target := range r.doubted {
		if !r.offers(target) {
			delete(r.doubted, target)
		}
	}
}

// setIdle marks a connection as between calls, or as in one again. It reports
// false if the connection's instance has left the route.
func (r *route) setIdle(c *connection, idle bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.idle = idle
	return r.offers(c.target) && !c.wasCut()
}

func (r *route) markUsed() {
	if !r.used.Load() {
		r.used.Store(true)
	}
}

// takeActivity reports whether a call is in flight, or there has been traffic
// since it was last asked.
func (r *route) takeActivity() bool {
	if r.used.Swap(false) || r.held.Load() > 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.connections {
		if c.inFlight() {
			return true
		}
	}
	return false
}

// attempt calls try with each target in turn, for as long as it reports
// errUnreachable. Then it holds the call, so that a client who arrives during a
// boot or a move is late rather than refused. pause reports whether the client
// is still there.
func (r *route) attempt(pause func(time.Duration) bool, try func(target string) error) error {
	deadline := time.Now().Add(r.patience)
	first := int(r.turn.Add(1))
	for delay := shortestPause; ; delay = min(2*delay, longestPause) {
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
		if delay == shortestPause {
			defer r.held.Add(-1)
			if r.held.Add(1) > mostHeld {
				return errUnreachable
			}
		}
		if time.Now().After(deadline) || !pause(delay) {
			return errUnreachable
		}
	}
}

// dial is the only place where the gateway opens a connection.
func (r *route) dial(ctx context.Context, target string, client net.Conn) (*connection, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", target)
	if err != nil {
		return nil, errUnreachable
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.offers(target) {
		_ = conn.Close()
		return nil, errUnreachable
	}
	c := &connection{Conn: conn, route: r, target: target, client: client, cut: make(chan struct{})}
	c.in = bufio.NewReader(c)
	r.connections[c] = struct{}{}
	r.markUsed()
	return c, nil
}

func (r *route) doubts(target string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.doubted[target]
}

func (r *route) setDoubted(target string, doubted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doubted[target] = doubted
}
