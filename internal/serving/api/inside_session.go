package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/client/inside"
	"github.com/usherq/usher/internal/workload/shell"
	"github.com/usherq/usher/queue"
)

const (
	// mostSessions is how many one request may have on a replica, since each is a process on its node.
	mostSessions = 32
	// farewell is how long a client has to take a session's last message.
	farewell = 30 * time.Second
	// settling is how long a session lasts before its request is followed. Most are over by then.
	settling = 100 * time.Millisecond
)

// sessionCount counts the sessions of each request.
type sessionCount struct {
	mu   sync.Mutex
	open map[string]int
}

func (n *sessionCount) enter(request string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open[request] == mostSessions {
		return false
	}
	if n.open == nil {
		n.open = map[string]int{}
	}
	n.open[request]++
	return true
}

func (n *sessionCount) leave(request string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open[request]--; n.open[request] == 0 {
		delete(n.open, request)
	}
}

// serveSession joins a client's websocket to a command, until one of them, the request or the token ends.
func (s *Server) serveSession(c *gin.Context, r *queue.Request, at located, command shell.Command, record func(context.Context)) {
	conn, err := websocket.Accept(c.Writer, c.Request, nil)
	if err != nil {
		return // Accept has answered.
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(1 + inside.MaxData)
	// The connection outlasts the session, to say why that has ended.
	connected, disconnect := context.WithCancel(context.WithoutCancel(c.Request.Context()))
	ctx, stopChecking := s.whileAuthenticated(connected, c.Request)
	defer stopChecking()
	ctx, end := context.WithCancelCause(ctx)
	defer context.AfterFunc(s.draining, func() { end(unavailable("this replica of Usher is shutting down")) })()
	record(ctx)

	input := make(chan shell.Input)
	command.Input = input
	command.Stdout, command.Stderr = channel{connected, conn, inside.Stdout}, channel{connected, conn, inside.Stderr}
	var helpers sync.WaitGroup
	helpers.Go(func() { defer disconnect(); readInput(connected, ctx, conn, input) })
	helpers.Go(func() { s.endWithRequest(ctx, r, at.Stage, end) })
	helpers.Go(func() {
		s.keepInUse(ctx, r.ID, at.idle, func() {
			if conn.Write(connected, websocket.MessageBinary, []byte{inside.Heartbeat}) != nil {
				disconnect()
			}
		})
	})

	code, tidy, err := shell.Run(ctx, s.Nomad, &s.spares, at.Task, command)
	end(nil)
	helpers.Go(tidy)
	defer time.AfterFunc(farewell, disconnect).Stop()
	ending := inside.Ending{ExitCode: code}
	if err != nil {
		p := s.explain(c.FullPath(), s.sessionError(err))
		ending.Error = &inside.Error{Status: p.Status, Detail: p.Detail}
	}
	last, _ := json.Marshal(ending) // It is numbers and text.
	_, _ = channel{connected, conn, inside.End}.Write(last)
	if err == nil && command.Terminal == "" {
		go s.spares.Keep(s.draining, s.Nomad, at.Task)
	}
	helpers.Wait() // The client closes first, or input that is still on its way would reset the connection.
}

func (s *Server) sessionError(err error) error {
	refusal, ok := errors.AsType[shell.Refusal](err)
	switch {
	case !ok:
		return s.engineError(err)
	case strings.Contains(string(refusal), "Permission denied"):
		return problem(http.StatusForbidden, "Nomad does not let Usher run commands in this task. Usher's token needs alloc-exec, "+
			"and for a driver without isolation, such as raw_exec, alloc-node-exec too; the node must not have disable_remote_exec")
	}
	return problem(http.StatusConflict, "the command could not be run to its end: %s", refusal)
}

// channel writes one kind of message.
type channel struct {
	ctx  context.Context
	conn *websocket.Conn
	kind byte
}

func (c channel) Write(p []byte) (int, error) {
	for data := range slices.Chunk(p, inside.MaxData) {
		if err := c.conn.Write(c.ctx, websocket.MessageBinary, append([]byte{c.kind}, data...)); err != nil {
			_ = c.conn.CloseNow() // That ends the session.
			return 0, err
		}
	}
	return len(p), nil
}

// readInput goes on until the client leaves. It drops what comes after the session.
func readInput(connected, session context.Context, conn *websocket.Conn, to chan<- shell.Input) {
	for {
		_, message, err := conn.Read(connected)
		if err != nil || len(message) == 0 {
			return
		}
		var size inside.Size
		input := shell.Input{Data: message[1:]}
		if message[0] == inside.Resize && json.Unmarshal(message[1:], &size) == nil {
			input = shell.Input{Size: &shell.Size{Height: int(size.Rows), Width: int(size.Columns)}}
		} else if message[0] != inside.Stdin {
			continue
		}
		select {
		case to <- input:
		case <-session.Done():
		}
	}
}

// endWithRequest ends a session once its request leaves its environment, or changes to a template that shuts the caller out.
func (s *Server) endWithRequest(ctx context.Context, r *queue.Request, stage string, end context.CancelCauseFunc) {
	// An outage ends nothing.
	for pause := settling; wait.For(ctx, pause); pause = time.Second {
		_, err := s.Queue.Await(ctx, r.ID, func(now queue.Request) bool {
			if now.Environment != r.Environment || checkEnterable(&now) != nil {
				end(problem(http.StatusGone, "the session was ended, because the request is now %s", now.State))
			} else if refusal, ok := errors.AsType[*Problem](s.checkMayEnter(ctx, &now, stage)); ok {
				end(refusal)
			}
			return ctx.Err() != nil
		})
		if errors.Is(err, queue.ErrNotFound) {
			end(err)
		}
	}
}

// keepInUse reports activity when a session begins, for as long as it lasts, and at its end.
func (s *Server) keepInUse(ctx context.Context, request string, idle time.Duration, heartbeat func()) {
	report := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.heartbeat)
		defer cancel()
		_, _ = s.Queue.Activity(ctx, request) // If it is refused, the request has ended, and so will the session.
	}
	var beating sync.WaitGroup
	defer beating.Wait()
	beating.Go(func() { // This one waits for the client.
		for wait.For(ctx, s.heartbeat) {
			heartbeat()
		}
	})
	began := time.Now()
	if idle > 0 { // Without a limit there is no timer to restart, unless a change brings one later.
		report()
	}
	for wait.For(ctx, max(settling, min(cmp.Or(idle/3, time.Minute), time.Minute))) {
		report()
	}
	if time.Since(began) > settling {
		report()
	}
}
