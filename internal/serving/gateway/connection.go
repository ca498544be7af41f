package gateway

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// longAgo, as a deadline, interrupts a read.
var longAgo = time.Unix(1, 0)

// connection leads to an instance, for one client alone. Its traffic marks the
// route as used.
type connection struct {
	net.Conn
	in     *bufio.Reader
	route  *route
	target string
	client net.Conn
	// cut is closed when the route cuts the connection off.
	cut chan struct{}
	// idle, which the route's lock guards, is set between two HTTP calls.
	idle   bool
	reused bool

	// heeded says that the current call is not one that the route ignores.
	heeded atomic.Bool
	// writes counts those of the current call.
	writes atomic.Int64
	// awaited says that the client spoke last, and finished that it has no more to say.
	awaited, finished atomic.Bool
	// broken is the sign of a reset. The kernel gives ECONNRESET only once, to whichever of
	// the two directions asks first. A write after that gets EPIPE, and may be noted sooner.
	broken atomic.Pointer[syscall.Errno]
}

func (c *connection) counts() bool { return c.heeded.Load() && c.route.countsTraffic() }

func (c *connection) noteTraffic() {
	if c.counts() {
		c.route.markUsed()
	}
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.awaited.Store(false)
		c.noteTraffic()
	}
	if err != nil && c.noteReset(err) == syscall.ECONNRESET {
		err = syscall.ECONNRESET
	}
	return n, err
}

func (c *connection) write(p []byte) error {
	c.noteTraffic()
	c.awaited.Store(true)
	c.writes.Add(1)
	n, err := c.Conn.Write(p)
	if err != nil {
		if n == 0 {
			c.writes.Add(-1)
		}
		_ = c.noteReset(err)
	}
	return err
}

// noteReset returns ECONNRESET once the instance has reset the connection, EPIPE
// if it had closed it before that, and otherwise 0.
func (c *connection) noteReset(err error) syscall.Errno {
	if errno, _ := errors.AsType[syscall.Errno](err); errno == syscall.ECONNRESET {
		c.broken.Store(&errno)
	} else if errno == syscall.EPIPE {
		c.broken.CompareAndSwap(nil, &errno)
	}
	if errno := c.broken.Load(); errno != nil {
		return *errno
	}
	return 0
}

// resetSoFar is noteReset for a connection that is neither read nor written.
func (c *connection) resetSoFar() syscall.Errno {
	var pending int
	control(c.Conn, func(fd int) { pending, _ = syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_ERROR) })
	return c.noteReset(syscall.Errno(pending))
}

// quiet reports, without waiting, whether the instance has neither closed an
// idle connection nor written to it.
func (c *connection) quiet() bool {
	var err error
	control(c.Conn, func(fd int) { _, _, err = syscall.Recvfrom(fd, make([]byte, 1), syscall.MSG_PEEK) })
	return errors.Is(err, syscall.EAGAIN) && c.in.Buffered() == 0
}

func control(socket io.Closer, call func(fd int)) {
	if raw, err := socket.(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { call(int(fd)) }) // it fails only once the connection is closed
	}
}

// hangsUp reports whether the instance closes a new connection unprompted, as
// Docker's port proxy does while nothing listens behind it.
func (c *connection) hangsUp(within time.Duration) bool {
	_ = c.SetReadDeadline(time.Now().Add(within))
	_, err := c.in.Peek(1)
	_ = c.SetReadDeadline(time.Time{})
	return err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
}

// inFlight reports whether a client is waiting for the instance. In a TCP
// route's stream, that is when the client spoke last.
func (c *connection) inFlight() bool {
	return !c.idle && !c.finished.Load() && (c.route.port == 0 || c.awaited.Load())
}

func (c *connection) wasCut() bool { return isClosed(c.cut) }

// passEnd tells the instance how its client's stream ended.
func (c *connection) passEnd(err error) {
	c.finished.Store(true)
	if errors.Is(err, io.EOF) || errors.Is(err, errMalformed) {
		closeWrite(c.Conn)
	} else {
		reset(c.Conn)
	}
}

func (c *connection) Close() error {
	c.route.mu.Lock()
	delete(c.route.connections, c)
	c.route.mu.Unlock()
	return c.Conn.Close()
}

func closeWrite(conn net.Conn) {
	_ = conn.(interface{ CloseWrite() error }).CloseWrite() // TCP and TLS both have it
}

// reset ends a connection so that the other side cannot take the stream for whole.
func reset(conn net.Conn) {
	conn = beneathTLS(conn)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

func beneathTLS(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
