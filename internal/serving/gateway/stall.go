package gateway

import (
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// DefaultStall is far longer than a client that is still there stays silent in mid-call.
	DefaultStall = 5 * time.Minute
	// mostUnsent bounds what the kernel queues for a client that is not reading.
	mostUnsent = 128 << 10
)

// stallTimer resets a client's connection once the gateway has been waiting for the
// client for too long, with nothing moving either way. Waiting for a service, or for
// the next message of a websocket, does not run it. The nil timer never runs.
type stallTimer struct {
	limit time.Duration
	timer *time.Timer

	mu sync.Mutex
	// waits counts the directions in which the gateway is waiting for the client.
	waits int
}

func newStallTimer(conn net.Conn, limit time.Duration) *stallTimer {
	if limit == 0 {
		return nil
	}
	limitUnsent(conn)
	s := &stallTimer{limit: limit, timer: time.AfterFunc(limit, func() { reset(conn) })}
	s.timer.Stop()
	return s
}

func (s *stallTimer) beginWait() { s.restart(1) }
func (s *stallTimer) endWait()   { s.restart(-1) }
func (s *stallTimer) moved()     { s.restart(0) }

func (s *stallTimer) restart(waits int) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waits += waits; s.waits > 0 {
		s.timer.Reset(s.limit)
	} else {
		s.timer.Stop()
	}
}

// limitUnsent makes a slow reader's progress visible. The kernel would otherwise
// queue megabytes, and let a write go on only when a third of them had been read.
func limitUnsent(conn net.Conn) {
	// Where the kernel refuses, progress is seen in larger steps.
	control(beneathTLS(conn), func(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, mostUnsent) })
}
