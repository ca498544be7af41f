package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"time"
)

func (g *Gateway) listen(ctx context.Context, port int) (net.Listener, error) {
	host, _, _ := net.SplitHostPort(g.options.Listen) // New has checked it
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
}

// bind opens a TCP route's port, unless it is open. Where two replicas share a
// host, one gets the port and the other takes it over when that one ends.
func (g *Gateway) bind(ctx context.Context, r *route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.port == 0 || r.closed || r.listener != nil {
		return
	}
	listener, err := g.listen(ctx, r.port)
	if err != nil {
		if !r.warned {
			r.warned = true
			g.options.Logger.Warn("cannot serve a route's port yet", "environment", r.environment, "error", err)
		}
		return
	}
	r.listener = listener
	go r.accept(context.WithoutCancel(ctx), listener)
}

func (r *route) accept(ctx context.Context, listener net.Listener) {
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(redialEvery) // out of file descriptors, most likely
		default:
			go r.relay(ctx, client)
		}
	}
}

func (r *route) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	var instance *connection
	err := r.attempt(ctx, func(target string) (err error) {
		instance, err = r.dial(ctx, target)
		return err
	})
	if err != nil {
		return
	}
	defer instance.Close()
	defer context.AfterFunc(instance.dropped, func() { _ = client.Close() })()

	var directions sync.WaitGroup
	directions.Go(func() { pipe(instance, client) })
	pipe(client, instance)
	directions.Wait()
}

// pipe passes on the end of the stream as well, since a client may finish
// sending and then wait for the answer.
func pipe(to, from net.Conn) {
	if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
		_, _ = to.Close(), from.Close()
	}
}
