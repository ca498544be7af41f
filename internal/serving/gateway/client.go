package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// lingerTime is how long a client gets to read the last of a connection.
	lingerTime = time.Second
	// mostIdle bounds the connections to instances that one client's keeps open.
	mostIdle = 32
)

// client is a connection from outside. It has connections of its own to the
// instances, so whatever HTTP ties to a connection keeps its meaning, and no
// connection serves two clients or two environments.
type client struct {
	net.Conn
	in *bufio.Reader
	// stall is nil on a TCP route, where the gateway cannot know whose turn it is.
	stall *stallTimer
	// idle holds those that are between calls, the longest unused first.
	idle []*connection
}

// acceptClients serves each connection until the listener is closed, and then
// ends those that are open.
func acceptClients(ctx context.Context, listener net.Listener, serve func(context.Context, *client)) {
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(longestPause) // out of file descriptors, most likely
		default:
			serving.Go(func() {
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				c := &client{Conn: conn, in: bufio.NewReader(conn)}
				defer c.close()
				serve(ctx, c)
			})
		}
	}
}

// close reads on for a moment first. With unread bytes the kernel would send a
// reset, which can destroy a reply that the client has yet to read.
func (c *client) close() {
	for _, instance := range c.idle {
		_ = instance.Close()
	}
	closeWrite(c.Conn)
	_ = c.SetDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, c.Conn)
	_ = c.Close()
}

func (c *client) write(p []byte) error {
	c.stall.beginWait()
	defer c.stall.endWait()
	_, err := c.Write(p)
	return err
}

// connect returns the client's idle connection to a target, or else a new one.
func (c *client) connect(ctx context.Context, r *route, target string) (*connection, error) {
	if i := slices.IndexFunc(c.idle, func(idle *connection) bool { return idle.route == r && idle.target == target }); i >= 0 {
		instance := c.idle[i]
		c.idle = slices.Delete(c.idle, i, i+1)
		if instance.quiet() && r.setIdle(instance, false) {
			instance.reused = true
			instance.writes.Store(0)
			return instance, nil
		}
		_ = instance.Close()
	}
	doubted := r.doubts(target) // The route forgets its doubt if the target leaves during the dial.
	instance, err := r.dial(ctx, target, c.Conn)
	if err != nil || !doubted {
		return instance, err
	}
	if instance.hangsUp(r.gateway.hangUp) {
		_ = instance.Close()
		return nil, errUnreachable
	}
	r.setDoubted(target, false)
	return instance, nil
}

// keep saves a connection for the client's next call to the same instance.
func (c *client) keep(instance *connection) {
	if instance.finished.Load() || !instance.route.setIdle(instance, true) {
		_ = instance.Close()
		return
	}
	if c.idle = append(c.idle, instance); len(c.idle) > mostIdle {
		_ = c.idle[0].Close()
		c.idle = slices.Delete(c.idle, 0, 1)
	}
}

// stays is a holder that reports false as soon as the client is seen to have left.
// Its leaving cannot be seen behind more bytes than the buffer takes.
func (c *client) stays(until context.Context) bool {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(until, func() {
		_ = c.SetReadDeadline(longAgo)
		close(interrupted)
	})
	_, err := c.in.Peek(c.in.Size())
	left := err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	if !left || !stop() {
		<-interrupted
	}
	_ = c.SetReadDeadline(time.Time{})
	return !left
}
