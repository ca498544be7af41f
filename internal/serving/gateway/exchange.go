package gateway

import (
	"context"
	"errors"
	"io"
	"os"
	"time"
)

var errUnanswered = errors.New("the instance closed the connection without an answer")

// exchange is one HTTP call, or the whole of a TCP connection. Its two
// directions run side by side: a goroutine sends, and the caller receives.
type exchange struct {
	client *client
	route  *route
	// body is what the client has yet to send, and copy what it has sent.
	body body
	copy transcript
	// safe says that a second delivery does no harm, and repeated that there was one.
	safe, repeated bool
	// ignored says that the call is no use of the route, and wakes that it ends the route's sleep.
	ignored, wakes bool
	// tunnel says that the connection has left HTTP for another protocol.
	tunnel bool
	// uploads says that the client had more to send when sending began.
	uploads bool

	instance *connection
	// sent is closed when no more of the body will be sent, and sendErr then says
	// why if that is too soon. stopped is closed when the goroutine has ended.
	sent, stopped chan struct{}
	sendErr       error
}

// deliver sends what the client sends to an instance, until the first byte of an
// answer has come or the instance has closed its side for good.
func (e *exchange) deliver(ctx context.Context, hold holder) error {
	defer e.copy.forget()
	holdAsUse := func(until context.Context) bool {
		if !e.ignored && e.route.countsTraffic() {
			e.route.markUsed()
		}
		return hold(until)
	}
	return e.route.attempt(holdAsUse, e.wakes, func(target string) (err error) {
		_ = e.client.SetWriteDeadline(time.Time{}) // The end of an earlier attempt may have set one.
		if e.instance, err = e.client.connect(ctx, e.route, target); err != nil {
			return err
		}
		e.instance.heeded.Store(!e.ignored)
		e.instance.noteTraffic()
		began := time.Now()
		e.startSending()
		if _, err := e.instance.in.Peek(1); err == nil || !e.mayResend(ctx, began) {
			return nil
		}
		if e.hangUp(); !e.copy.whole() {
			return errUnanswered
		}
		return errUnreachable
	})
}

func (e *exchange) startSending() {
	e.sent, e.stopped = make(chan struct{}), make(chan struct{})
	e.uploads = !e.body.ended()
	// The copy is read here, since an instance that answers first has it forgotten.
	go e.send(e.copy.pieces())
}

func (e *exchange) send(earlier [][]byte) {
	defer close(e.stopped)
	readErr, writeErr := e.sendBody(earlier)
	e.sendErr = errors.Join(readErr, writeErr)
	close(e.sent)
	if writeErr != nil {
		// A client that reads only once it has written all would wait for ever.
		_ = e.client.SetWriteDeadline(time.Now().Add(idleTimeout))
		return
	}
	if readErr == nil {
		_, readErr = e.client.in.Peek(1) // the instance is to learn if the client leaves
	}
	if readErr != nil && !errors.Is(readErr, os.ErrDeadlineExceeded) {
		e.instance.passEnd(readErr)
	}
}

func (e *exchange) sendBody(earlier [][]byte) (readErr, writeErr error) {
	for _, piece := range earlier {
		if err := e.instance.write(piece); err != nil {
			return nil, err
		}
	}
	// A client owes the rest of a body, but nothing in a tunnel.
	stall, owed := e.client.stall, !e.body.ended() && !e.tunnel
	if owed {
		stall.beginWait()
		defer stall.endWait()
	}
	return e.body.copyTo(func(piece []byte) error {
		if owed {
			stall.endWait() // The instance may take as long as it likes.
			defer stall.beginWait()
		} else {
			stall.moved()
		}
		e.copy.add(piece)
		return e.instance.write(piece)
	})
}

// stopSending interrupts the goroutine if it is waiting for the client.
func (e *exchange) stopSending() {
	_ = e.client.SetReadDeadline(longAgo)
	<-e.stopped
	_ = e.client.SetReadDeadline(time.Time{})
}

// hangUp closes the connection to the instance, if there is one.
func (e *exchange) hangUp() {
	if e.instance == nil {
		return
	}
	if isClosed(e.sent) {
		e.stopSending() // A close must not overtake the client's reset, which the goroutine passes on.
	}
	_ = e.instance.Close()
	e.stopSending()
	e.instance = nil
}

// receive passes a head and a body to the client, and reports whether the
// connections can carry more. An instance's close or reset is passed on as such.
func (e *exchange) receive(head []byte, length int64) bool {
	answer := newBody(e.instance.in, length)
	var readErr, writeErr error
	if first := answer.appendArrived(head); len(first) > 0 {
		writeErr = e.client.write(first)
	}
	if writeErr == nil {
		readErr, writeErr = answer.copyTo(e.client.write)
	}
	switch {
	case writeErr != nil:
		reset(e.instance.Conn)
		reset(e.client.Conn)
	case readErr == nil:
		return true
	case errors.Is(readErr, io.EOF):
		e.finishSending()
	case e.route.port == 0 || !e.instance.wasCut():
		reset(e.client.Conn)
	}
	return false
}

// awaitSent lets an upload go on after its reply, and reports whether all of it
// was sent before the instance closed its side.
func (e *exchange) awaitSent() bool {
	if !e.uploads && !isClosed(e.sent) {
		// The reply has overtaken a goroutine that has only to say that it is done.
		select {
		case <-e.sent:
		case <-e.instance.cut:
		case <-time.After(headTimeout):
		}
	}
	if !isClosed(e.sent) {
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			_, _ = e.instance.in.Peek(1)
		}()
		select {
		case <-closed:
			if !isClosed(e.sent) {
				e.finishSending()
				return false
			}
		case <-e.sent:
			_ = e.instance.SetReadDeadline(longAgo)
			<-closed
			_ = e.instance.SetReadDeadline(time.Time{})
		}
	}
	return e.sendErr == nil
}

// finishSending passes on that the instance has closed its side, and lets the
// client go on sending. Only a write would show whether the instance is still
// there, so a client that stays silent is let go.
func (e *exchange) finishSending() {
	closeWrite(e.client.Conn)
	e.instance.finished.Store(true)
	for before := int64(-1); before != e.instance.writes.Load(); {
		before = e.instance.writes.Load()
		select {
		case <-e.sent:
			return
		case <-e.instance.cut:
			return
		case <-time.After(idleTimeout):
		}
	}
}
