package limits

import (
	"errors"
	"net"
	"os"
	"time"
)

// looksPerStall is how often within the stall time a blocked write is tried again.
// The kernel wakes a writer only once much of its buffer is free, which would make
// a slow reader look like one that has stopped.
const looksPerStall = 8

// Listener ends a connection whose client takes nothing of what is written to it for
// the stall time. It goes below TLS.
func (l *Limiter) Listener(inner net.Listener) net.Listener {
	if l.options.Stall == 0 {
		return inner
	}
	return listener{inner, l.options.Stall}
}

type listener struct {
	net.Listener
	stall time.Duration
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if tcp, ok := conn.(*net.TCPConn); ok {
		return &connection{tcp, l.stall}, nil
	}
	return conn, err
}

// socket is the part of a TCP connection that cannot write around [connection.Write].
type socket interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

type connection struct {
	socket
	stall time.Duration
}

func (c *connection) Write(p []byte) (written int, _ error) {
	for fruitless := 0; ; {
		_ = c.SetWriteDeadline(time.Now().Add(c.stall / looksPerStall)) // If it is closed, the write says so.
		n, err := c.socket.Write(p[written:])
		if written += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return written, err
		}
		if fruitless++; n > 0 {
			fruitless = 0
		}
		if fruitless == looksPerStall {
			_ = c.SetLinger(0) // A reset frees what the kernel holds too.
			_ = c.Close()
			return written, err
		}
	}
}
