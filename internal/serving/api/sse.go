package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
)

const (
	eventStreamType = "text/event-stream"
	// defaultHeartbeat keeps proxies from closing a quiet stream.
	defaultHeartbeat = 15 * time.Second
)

// eventStream writes server-sent events. It is safe for concurrent use.
type eventStream struct {
	mu   sync.Mutex
	sink sink
}

type producer func(context.Context, *eventStream) error

// stream answers with the events that produce sends. Check what can be refused
// first: by the time produce runs the status has gone, and an error from it is
// sent as an event named "error" that holds a problem. Its context ends when
// the client leaves, its token is refused or the server drains.
func (s *Server) stream(produce producer) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(call huma.Context) {
		c := humagin.Unwrap(call)
		c.Header("Content-Type", eventStreamType)
		c.Header("Cache-Control", "no-store")
		c.Header("X-Accel-Buffering", "no") // for nginx
		request, route := c.Request, c.FullPath()
		sendLong(c, func(ctx context.Context, out sink) {
			s.serveStream(ctx, request, route, &eventStream{sink: out}, produce)
		})
	}}
}

func (s *Server) serveStream(ctx context.Context, request *http.Request, route string, events *eventStream, produce producer) {
	ctx, stopChecking := s.whileAuthenticated(ctx, request)
	defer stopChecking()
	ctx, cancel := s.untilDrained(ctx)
	// Producing needs a deep stack only now and then. On a goroutine of its own,
	// that stack shrinks again.
	var err error
	var producing sync.WaitGroup
	producing.Go(func() {
		defer cancel()
		defer s.recoverInto(&err, route)
		if err = produce(ctx, events); ctx.Err() != nil {
			err = refusalOf(ctx)
		}
	})
	events.keepAlive(ctx, s.heartbeat)
	cancel()
	if producing.Wait(); err != nil {
		_ = events.send("", "error", s.explain(route, err)) // nobody is left to tell
	}
}

// recoverInto is recoverPanic for a goroutine that a handler has started.
func (s *Server) recoverInto(err *error, route string) {
	if cause := recover(); cause != nil {
		s.Logger.Error("handler panicked", "route", route, "cause", cause, "stack", string(debug.Stack()))
		*err = problem(http.StatusInternalServerError, internalError)
	}
}

// send writes one event with data as JSON. Its ID and name may be empty.
func (e *eventStream) send(id, name string, data any) error {
	encoded, err := json.Marshal(data)
	if err != nil {
		return fmt.Errorf("encode event: %w", err)
	}
	frame := make([]byte, 0, len(encoded)+64)
	if id != "" {
		frame = fmt.Appendf(frame, "id: %s\n", id)
	}
	if name != "" {
		frame = fmt.Appendf(frame, "event: %s\n", name)
	}
	return e.write(fmt.Appendf(frame, "data: %s\n\n", encoded))
}

func (e *eventStream) keepAlive(ctx context.Context, heartbeat time.Duration) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if e.write([]byte(":\n\n")) != nil {
				return
			}
		}
	}
}

func (e *eventStream) write(frame []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.sink(frame); err != nil {
		return fmt.Errorf("write event: %w", err)
	}
	return nil
}
