package gateway

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// resetTime is how long after an instance's close its reset may still come.
	resetTime = 100 * time.Millisecond
	// hangUpTime is how long a port proxy usually needs to find nothing behind it.
	// It can need longestHangUp if the container's address is gone too.
	hangUpTime    = 250 * time.Millisecond
	longestHangUp = 5 * time.Second

	// longestCopy is more than the kernels of both sides hold unread, so an
	// instance that was sent more has begun to read.
	longestCopy = 8 << 20
	// What a copy holds beyond freeCopy comes out of roomForCopies.
	freeCopy = 64 << 10
)

var roomForCopies = semaphore.NewWeighted(256 << 20)

// mayResend decides about a call whose instance closed the connection without a
// byte of an answer. A kernel answers with a reset for bytes that its program
// did not read, so a close alone means that the service had all of the call.
func (e *exchange) mayResend(ctx context.Context, began time.Time) bool {
	instance, took := e.instance, time.Since(began)
	safe := e.safe && !instance.finished.Load() // a service may close because its client has left
	switch {
	case instance.wasCut() || !e.copy.whole() || e.clientFailed():
		return false
	case instance.finished.Load() && len(e.copy.pieces()) == 0:
		return false // the client only connected and left
	case safe && instance.reused && !e.repeated:
		e.repeated = true
		return true
	}
	sign := instance.resetSoFar()
	for end := time.Now().Add(resetTime); sign == 0 && time.Now().Before(end); sign = instance.resetSoFar() {
		time.Sleep(time.Millisecond)
	}
	writes := instance.writes.Load()
	if unread := sign != 0 || writes == 0; unread && !instance.reused && took < longestHangUp && e.hangsUpOnAll(ctx, took) {
		return true
	}
	// A reset alone proves nothing, since a service may abort after it has acted.
	// One that follows a close proves that the only write came too late.
	late := sign == syscall.EPIPE && writes <= 1
	again := !e.repeated && (safe || late)
	e.repeated = true
	return again
}

func (e *exchange) clientFailed() bool {
	return isClosed(e.sent) && errors.Is(e.sendErr, errMalformed)
}

// hangsUpOnAll reports whether the instance also closes a connection on which
// nothing is sent. It was then not the call that made it close the first.
func (e *exchange) hangsUpOnAll(ctx context.Context, took time.Duration) bool {
	probe, err := e.route.dial(ctx, e.instance.target, e.client.Conn)
	if err != nil {
		return false
	}
	defer probe.Close()
	hangsUp := probe.hangsUp(took + e.route.gateway.hangUp)
	e.route.setDoubted(probe.target, hangsUp)
	return hangsUp
}

// transcript is a copy of what a client has sent, kept until the first byte of
// an answer. It holds nothing back.
type transcript struct {
	mu        sync.Mutex
	kept      [][]byte
	size      int64
	borrowed  int64
	forgotten bool
}

func (t *transcript) add(piece []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.forgotten {
		return
	}
	const overhead = 32 // or a body sent byte by byte would take far more than is counted
	size := int64(len(piece)) + overhead
	if t.size += size; t.size > freeCopy {
		if t.size > longestCopy || !roomForCopies.TryAcquire(size) {
			t.clear()
			return
		}
		t.borrowed += size
	}
	t.kept = append(t.kept, bytes.Clone(piece))
}

func (t *transcript) pieces() [][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.kept
}

func (t *transcript) whole() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.forgotten
}

func (t *transcript) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.clear()
}

func (t *transcript) clear() {
	if t.borrowed > 0 {
		roomForCopies.Release(t.borrowed)
	}
	t.kept, t.borrowed, t.forgotten = nil, 0, true
}
