package manticore

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/time/rate"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/queue"
)

const (
	writeTimeout = 10 * time.Second
	// pingEvery keeps a proxy from closing a quiet socket.
	pingEvery     = 30 * time.Second
	activityEvery = 100 * time.Millisecond
)

// session is one websocket. It sends what differs between the request and what
// it last sent, so a client learns the same wherever and whenever it connects.
type session struct {
	conn *websocket.Conn
	sent map[string]string // the last message of each type
}

// Socket is GET /api/v2/job/PASSCODE. When the call's context ends it closes
// without "dead", and the client carries on at another replica.
func (s *Service) Socket(w http.ResponseWriter, r *http.Request) {
	request, err := s.requestOf(r.Context(), strings.TrimPrefix(r.URL.Path, socketPath))
	if err == nil && s.options.Secret != "" {
		err = limits.From(r.Context()).Open(limits.Subject(request.Owner))
	}
	var end time.Time
	if err == nil {
		end, err = s.passcodeEnd(r.Context(), request.ID)
	}
	if err != nil && !errors.Is(err, queue.ErrNotFound) {
		s.fail(w, err)
		return
	}
	// A request that failed before its client connected still has that to tell.
	over := err != nil || request.Ending() && request.State != queue.Failed && request.Outcome != queue.Failed
	// The passcode is the only proof, and no browser adds it unasked.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered
	}
	if over {
		_ = conn.Close(websocket.StatusNormalClosure, "")
		return
	}
	if !end.After(time.Now()) {
		closeExpired(conn)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	events := make(chan queue.Event)
	var helpers sync.WaitGroup
	helpers.Go(func() { defer cancel(); s.listen(ctx, conn, request.ID) })
	helpers.Go(func() { defer cancel(); s.follow(ctx, request, events) })
	helpers.Go(func() { defer cancel(); keepAlive(ctx, conn) })
	helpers.Go(func() {
		if s.awaitEnd(ctx, request.ID, end) {
			closeExpired(conn)
		}
	})
	status := s.tell(ctx, &session{conn, map[string]string{}}, request, events)
	_ = conn.Close(status, "")
	cancel()
	helpers.Wait()
}

// closeExpired sends no "dead", since the environment lives on.
func closeExpired(conn *websocket.Conn) {
	_ = conn.Close(websocket.StatusPolicyViolation, "the token has expired; call POST /api/v2/info with a new one, and connect again")
}

// tell sends messages until the request or the connection ends.
func (s *Service) tell(ctx context.Context, to *session, request queue.Request, events <-chan queue.Event) websocket.StatusCode {
	err := to.update(ctx, request)
	if err == nil {
		err = s.replayWarning(ctx, to, request)
	}
	for err == nil && !request.Ending() {
		var event queue.Event
		select {
		case event = <-events:
		case <-time.After(lookAgain(request)):
		case <-ctx.Done():
			return websocket.StatusGoingAway
		}
		// While Redis is away, the request stands as it was.
		if fresh, outage := s.options.Queue.Get(ctx, request.ID); outage == nil {
			request = fresh
		} else if errors.Is(outage, queue.ErrNotFound) {
			request.State = queue.Released
		}
		if err = to.update(ctx, request); err == nil && isIdleWarning(event) && !request.Ending() {
			err = to.warn(ctx, event, time.Duration(event.RemainingMS)*time.Millisecond)
		}
	}
	if err != nil {
		return websocket.StatusGoingAway
	}
	return websocket.StatusNormalClosure
}

// lookAgain paces the reading of a position, which moves without an event of the
// request's own. The further back, the less it matters, so a long list costs
// Redis little more than a short one.
func lookAgain(request queue.Request) time.Duration {
	if request.State != queue.Waiting {
		return 5 * time.Second
	}
	return min(250*time.Millisecond+time.Duration(request.Position)*20*time.Millisecond, 30*time.Second)
}

func (s *Service) follow(ctx context.Context, request queue.Request, events chan<- queue.Event) {
	// It ends with the context, or when the request is forgotten.
	_ = s.options.Queue.FollowRequest(ctx, request.ID, request.LastEvent, func(event queue.Event) error {
		select {
		case events <- event:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// listen counts a message of any type as activity, as Manticore does.
func (s *Service) listen(ctx context.Context, conn *websocket.Conn, id string) {
	pace := rate.NewLimiter(rate.Every(activityEvery), 10)
	for pace.Wait(ctx) == nil {
		// A read that is cancelled drops the connection with no closing message.
		_, data, err := conn.Read(context.WithoutCancel(ctx))
		if err != nil {
			return
		}
		var message struct{ Type any }
		if json.Unmarshal(data, &message) == nil && message.Type != nil {
			_, _ = s.options.Queue.Activity(ctx, id) // it has ended, or deadlines stand still
		}
	}
}

func keepAlive(ctx context.Context, conn *websocket.Conn) {
	for {
		if !wait.For(ctx, pingEvery) {
			return
		}
		answered, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingEvery)
		err := conn.Ping(answered)
		cancel()
		if err != nil {
			return
		}
	}
}

func isIdleWarning(event queue.Event) bool {
	return event.Type == queue.EventWarning && event.Reason == "idle"
}

// replayWarning sends a warning that still stands, which a client that was
// between replicas would otherwise miss.
func (s *Service) replayWarning(ctx context.Context, to *session, request queue.Request) error {
	if request.State != queue.Claimed || request.IdleAt.IsZero() {
		return nil
	}
	history, err := s.options.Queue.History(ctx, request.ID, "")
	if err != nil {
		return err
	}
	for _, event := range history {
		if isIdleWarning(event) && !request.IdleAt.After(event.Time.Add(time.Duration(event.RemainingMS)*time.Millisecond)) {
			return to.warn(ctx, event, max(time.Until(request.IdleAt), 0))
		}
		if event.ID == request.LastEvent {
			break // the rest are on their way
		}
	}
	return nil
}

func (to *session) update(ctx context.Context, request queue.Request) error {
	switch {
	case request.Ending():
		return to.send(ctx, "dead", farewell(request))
	case request.State == queue.Stopping || request.State == queue.Asleep:
		return nil // it will wait again
	}
	waiting := request.State == queue.Waiting
	err := to.send(ctx, "position", map[string]any{"position": max(request.Position-1, 0), "wait": waiting})
	if err != nil || request.State != queue.Claimed {
		return err
	}
	services := map[string]any{}
	maps.Copy(services, request.Outputs)
	maps.Copy(services, request.Revealed)
	return to.send(ctx, "services", services)
}

func farewell(request queue.Request) map[string]string {
	if request.Failure != nil && (request.State == queue.Failed || request.Outcome == queue.Failed) {
		return map[string]string{"reason": request.Failure.Error()}
	}
	reason, _, _ := strings.Cut(request.Reason, `; stage "`) // the rest is how far stopping has come
	return map[string]string{"reason": reason}
}

func (to *session) warn(ctx context.Context, warning queue.Event, remaining time.Duration) error {
	delete(to.sent, "activity") // each warning is news, though it reads the same
	return to.send(ctx, "activity", map[string]string{
		"inactivityTime": seconds(time.Duration(warning.IdleMS) * time.Millisecond),
		"remainingTime":  seconds(remaining),
	})
}

// send leaves out a message that repeats the last of its type.
func (to *session) send(ctx context.Context, kind string, data any) error {
	message, err := json.Marshal(struct {
		Type string `json:"type"`
		Data any    `json:"data"`
	}{kind, data})
	if err != nil || to.sent[kind] == string(message) {
		return err
	}
	to.sent[kind] = string(message)
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return to.conn.Write(ctx, websocket.MessageText, message)
}
