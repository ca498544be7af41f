package limits

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"slices"
	"time"
)

// streamPiece is how much of a reply an HTTP/2 client must take within the stall time.
const streamPiece = 32 << 10

// writer counts a reply against its caller until the client has taken it.
type writer struct {
	http.ResponseWriter
	ctx  context.Context // the call's
	call *Call
	body *body // nil if the call has none
	// multiplexed is set for HTTP/2, where one stream can stall on a connection that moves.
	multiplexed bool
	hijacked    bool
}

func (w *writer) WriteHeader(status int) {
	if status == http.StatusTooManyRequests {
		w.call.paceRefusal(w.ctx)
	}
	if status >= http.StatusBadRequest && w.body != nil && !w.body.ended && !w.multiplexed {
		// To keep the connection, the server would await the body before it sent the refusal.
		w.Header().Set("Connection", "close")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(p []byte) (written int, _ error) {
	w.call.hold(len(p))
	defer w.call.hold(-len(p))
	if !w.multiplexed {
		return w.ResponseWriter.Write(p)
	}
	defer w.stopClock()
	for piece := range slices.Chunk(p, streamPiece) {
		w.startClock()
		n, err := w.ResponseWriter.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *writer) Flush() {
	w.call.hold(0)
	w.startClock()
	defer w.stopClock()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // The next write fails too.
}

// Hijack leaves the call open until the connection is closed.
func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	w.hijacked = true
	w.call.hold(0)
	return hijacked{conn, w.call}, buffers, nil
}

func (w *writer) finish() {
	if !w.hijacked {
		w.startClock() // The server has yet to send what it has buffered.
		w.call.end()
	}
}

func (w *writer) startClock() { w.setDeadline(time.Now().Add(w.call.limiter.options.Stall)) }
func (w *writer) stopClock()  { w.setDeadline(time.Time{}) }

func (w *writer) setDeadline(deadline time.Time) {
	if w.multiplexed && w.call.limiter.options.Stall > 0 {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(deadline) // HTTP/2 has deadlines.
	}
}

// hijacked is the connection of a stream or a websocket.
type hijacked struct {
	net.Conn
	call *Call
}

func (h hijacked) Write(p []byte) (int, error) {
	h.call.hold(len(p))
	defer h.call.hold(-len(p))
	return h.Conn.Write(p)
}

func (h hijacked) Close() error {
	h.call.end()
	return h.Conn.Close()
}
