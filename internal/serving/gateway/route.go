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
	// A call that is held looks for an instance again when its route changes, and after a pause, which doubles.
	shortestPause = 5 * time.Millisecond
	longestPause  = 250 * time.Millisecond
	// mostHeld bounds the calls that wait for an instance of one route, and mostHeldInAll those of a replica.
	mostHeld      = 1024
	mostHeldInAll = 16 * mostHeld
)

var (
	errClosed      = errors.New("the route is closed")
	errUnreachable = errors.New("no instance answers")
)

// route is a route as one replica serves it.
type route struct {
	gateway           *Gateway
	name, environment string
	port              int
	private           bool
	patience          time.Duration
	// life ends when the route is closed.
	life context.Context
	end  context.CancelFunc
	// used is set by use, and cleared when that has been reported.
	used atomic.Bool
	// trafficCounts is what the record says, and unanswered that asking the application has not worked.
	trafficCounts, unanswered atomic.Bool
	turn                      atomic.Int64
	held                      atomic.Int64
	glimpse                   glimpse

	mu sync.Mutex
	view
	// tell ends the view's news.
	tell        context.CancelFunc
	connections map[*connection]struct{}
	// doubted holds the targets that were last seen to accept and hang up.
	doubted    map[string]bool
	listener   net.Listener // nil until the TCP port is bound
	warned     bool
	waking     *waking
	stopAsking context.CancelFunc
}

// view is a route at one moment.
type view struct {
	record
	closed bool
	// news ends when there is reason to look again.
	news context.Context
}

// holder waits until a context ends, and reports whether its client is still there.
type holder func(until context.Context) bool

// pause holds a client until there is news, or for a while.
func (v view) pause(hold holder, longest time.Duration) bool {
	until, cancel := context.WithTimeout(v.news, longest)
	defer cancel()
	return hold(until)
}

func (g *Gateway) newRoute(name string, stored record) *route {
	r := &route{
		gateway: g, name: name, environment: stored.Environment, port: stored.Port, private: stored.Private,
		patience: g.patience, connections: map[*connection]struct{}{}, doubted: map[string]bool{},
	}
	r.life, r.end = context.WithCancel(context.Background())
	r.news, r.tell = context.WithCancel(r.life)
	r.update(stored)
	return r
}

func (r *route) watch() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view
}

// signal has the calls that are held look again. The caller holds the lock.
func (r *route) signal() {
	r.tell()
	r.news, r.tell = context.WithCancel(r.life)
}

// update lets an instance that has left finish its calls, except a demoted
// primary: two must never take writes at once.
func (r *route) update(stored record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record = stored
	r.trafficCounts.Store(stored.Activity.counts() == countTraffic)
	r.dropUnwanted()
	r.askWhileNeeded()
	r.signal()
}

func (r *route) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.listener != nil {
		_ = r.listener.Close()
	}
	r.dropUnwanted()
	r.end()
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

// attempt calls try with each target in turn, for as long as it reports
// errUnreachable. Then it holds the call, so that a client who arrives during a
// boot, a move or a sleep is late rather than refused. Only a call that wakes is
// held for a route that is asleep.
func (r *route) attempt(hold holder, wakes bool, try func(target string) error) error {
	began, first := time.Now(), int(r.turn.Add(1))
	deadline, late := began.Add(r.patience), errUnreachable
	for delay := shortestPause; ; delay = min(2*delay, longestPause) {
		now := r.watch()
		if now.closed {
			return errClosed
		}
		for i := range now.Targets {
			if err := try(now.Targets[(first+i)%len(now.Targets)]); !errors.Is(err, errUnreachable) {
				return err
			}
		}
		if now.Asleep {
			if !wakes {
				return errNotACall
			}
			if _, refusal := r.wake(); refusal != nil {
				return refusal
			}
			deadline, late = began.Add(wakeTime), errStillWaking
		}
		if delay == shortestPause {
			defer r.held.Add(-1)
			defer r.gateway.held.Add(-1)
			if here, inAll := r.held.Add(1), r.gateway.held.Add(1); here > mostHeld || inAll > mostHeldInAll {
				return late
			}
		}
		if time.Now().After(deadline) || !now.pause(hold, delay) {
			return late
		}
	}
}

// dial is the only place where the gateway opens a connection for a client.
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
