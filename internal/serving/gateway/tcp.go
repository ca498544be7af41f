package gateway

import (
	"context"
	"net"
	"strconv"
	"syscall"
)

// mostRefusedBinds ends a round of binding. The ports that another replica holds are all freed at once.
const mostRefusedBinds = 8

func (g *Gateway) listen(ctx context.Context, port int) (net.Listener, error) {
	host, _, _ := net.SplitHostPort(g.options.Listen) // New has checked it
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
}

// isFree reports whether a port can be bound, and leaves it so. A close alone may not: a child
// process that is being started has a copy of every socket until its program runs.
func (g *Gateway) isFree(ctx context.Context, port int) bool {
	probe, err := g.listen(ctx, port)
	if err != nil {
		return false
	}
	control(probe, func(fd int) { _ = syscall.Shutdown(fd, syscall.SHUT_RDWR) })
	return probe.Close() == nil
}

// bind opens a TCP route's port, unless it is open. Where two replicas share a
// host, one gets the port and the other takes it over when that one ends.
func (g *Gateway) bind(ctx context.Context, r *route) (bound bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.port == 0 || r.closed || r.listener != nil {
		return true
	}
	listener, err := g.listen(ctx, r.port)
	if err != nil {
		if !r.warned {
			r.warned = true
			g.options.Logger.Warn("cannot serve a route's port yet", "environment", r.environment, "error", err)
		}
		g.unbound.add(r)
		return false
	}
	r.listener = listener
	go acceptClients(context.WithoutCancel(ctx), listener, r.serveTCP)
	return true
}

// bindAgain tries the ports that were busy, in no fixed order, until a few have been refused.
func (g *Gateway) bindAgain(ctx context.Context) {
	refused := 0
	for r := range g.unbound.take() {
		if refused == mostRefusedBinds {
			g.unbound.add(r)
		} else if !g.bind(ctx, r) {
			refused++
		}
	}
}

// serveTCP holds a connection even if its client has closed its side, since that
// one may have finished sending and be waiting for the answer.
func (r *route) serveTCP(ctx context.Context, c *client) {
	e := &exchange{client: c, route: r, body: newBody(c.in, untilClosed), wakes: true}
	defer e.hangUp()
	if e.deliver(ctx, func(until context.Context) bool { <-until.Done(); return ctx.Err() == nil }) == nil {
		e.receive(nil, untilClosed)
	}
}
