package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// positionEvery is how often a stream that asked for them looks for a new position.
const positionEvery = time.Second

// errLastEvent ends the stream of a request that has ended.
var errLastEvent = errors.New("the request has ended")

func (s *Server) eventRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/job/{id}/events", Access: AnyCaller,
		ID: "follow-request", Summary: "Follow a request's events, from its first until it ends"}, s.followRequest)
	handle(s, Route{Method: http.MethodGet, Path: "/job/{id}/timeline", Access: AnyCaller,
		ID: "get-timeline", Summary: "List a request's events so far"}, s.timeline)
	handle(s, Route{Method: http.MethodGet, Path: "/events", Access: AnyCaller,
		ID: "follow-events", Summary: "Follow the events of many requests, from now on"}, s.followEvents)
	s.documentStream("/job/{id}/events", queue.Event{})
	s.documentStream("/events", queue.Event{})
}

// Resumption says where a stream starts.
type Resumption struct {
	LastEventID string `header:"Last-Event-ID" pattern:"^(0|\\d{1,15}-\\d{1,15})$" patternDescription:"the ID of an event" doc:"Start after this event."`
	After       string `query:"after" pattern:"^(0|\\d{1,15}-\\d{1,15})$" patternDescription:"the ID of an event" doc:"The same, if the header is absent; 0 is before the first."`
}

func (r Resumption) after() string { return cmp.Or(r.LastEventID, r.After) }

type followRequestInput struct {
	RequestRef
	Resumption
	Position bool `query:"position" doc:"While it waits, also send an event named position whenever its place or reason changes."`
}

func (s *Server) followRequest(ctx context.Context, in *followRequestInput) (*huma.StreamResponse, error) {
	r, err := s.find(ctx, in.RequestRef)
	if err != nil {
		return nil, err
	}
	if r.Ended() && in.after() == r.LastEvent {
		return noMoreEvents(), nil
	}
	id, after := r.ID, in.after()
	return s.stream(func(ctx context.Context, out *eventStream) error {
		waiting := make(chan struct{}, 1)
		if in.Position {
			var positions sync.WaitGroup
			defer positions.Wait()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			positions.Go(func() { s.sendPositions(ctx, id, waiting, out) })
		}
		err := s.Queue.FollowRequest(ctx, id, after, func(event queue.Event) error {
			if err := out.send(event.ID, event.Type, event); err != nil {
				return err
			}
			if event.Type == queue.Waiting && len(waiting) == 0 {
				waiting <- struct{}{}
			}
			return s.checkLast(ctx, &event)
		})
		if errors.Is(err, errLastEvent) {
			return nil
		}
		return err
	}), nil
}

// noMoreEvents is how a browser's EventSource is told not to reconnect.
func noMoreEvents() *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(call huma.Context) { call.SetStatus(http.StatusNoContent) }}
}

// checkLast tells the end of a request from a failure in its past that an
// operator retried.
func (s *Server) checkLast(ctx context.Context, event *queue.Event) error {
	switch event.Type {
	case queue.Released, queue.Completed:
		return errLastEvent
	case queue.Failed:
		if r, err := s.Queue.Get(ctx, event.Request); err != nil || r.LastEvent == event.ID {
			return errLastEvent
		}
	}
	return nil
}

// sendPositions polls while the request waits, and otherwise sleeps until it waits again.
func (s *Server) sendPositions(ctx context.Context, id string, waiting <-chan struct{}, out *eventStream) {
	var sent wire.Position
	for next := time.After(positionEvery / 4); ; {
		select {
		case <-ctx.Done():
			return
		case <-waiting:
			// Most requests are admitted at once, and have no position worth telling.
			next = time.After(positionEvery / 4)
			continue
		case <-next:
		}
		next = time.After(positionEvery)
		r, err := s.Queue.Get(ctx, id)
		switch {
		case err != nil:
		case r.State != queue.Waiting:
			sent, next = wire.Position{}, nil
		case r.Position != sent.Position || r.Reason != sent.Reason || (r.ETA == nil) != (sent.ETASeconds == nil):
			sent = wire.Position{Position: r.Position, Reason: r.Reason, ETASeconds: s.view(ctx, &r).ETASeconds}
			_ = out.send("", "position", sent) // a broken stream ends ctx
		}
	}
}

func (s *Server) timeline(ctx context.Context, in *RequestRef) (*reply[wire.Timeline], error) {
	r, err := s.find(ctx, *in)
	if err != nil {
		return nil, err
	}
	events, err := s.Queue.History(ctx, r.ID, "")
	return &reply[wire.Timeline]{wire.Timeline{Items: events}}, err
}

type followEventsInput struct {
	Selection
	Resumption
	Types []string `query:"type,explode" doc:"Only events of this type; may be repeated. ended stands for released, completed and failed."`
}

func (s *Server) followEvents(ctx context.Context, in *followEventsInput) (*huma.StreamResponse, error) {
	filter, err := in.filter(ctx)
	if err != nil {
		return nil, err
	}
	types, err := parseEventTypes("type", in.Types)
	if err != nil {
		return nil, err
	}
	// A span of time ends on an ID of its own, by which a client that reconnects is known to have had it all.
	after, end := in.after(), fmt.Sprintf("%d-0", max(in.Until.UnixMilli(), 0))
	switch {
	case !in.Until.IsZero() && after == end:
		return noMoreEvents(), nil
	case !in.Since.IsZero() || !in.Until.IsZero():
		after = cmp.Or(after, "0")
	case after == "":
		if after, err = s.Queue.LastEvent(ctx); err != nil {
			return nil, err
		}
	}
	return s.stream(func(ctx context.Context, out *eventStream) error {
		// An ID with no event lets a client that is cut off early miss nothing.
		if err := out.write([]byte("id: " + after + "\n\n")); err != nil {
			return err
		}
		err := s.Queue.Follow(ctx, filter, after, func(event queue.Event) error {
			if len(types) > 0 && !slices.Contains(types, event.Type) {
				return nil
			}
			return out.send(event.ID, event.Type, event)
		})
		if err != nil {
			return err
		}
		return out.write([]byte("id: " + end + "\n\n"))
	}), nil
}

const endedEvents = "ended"

var eventTypes = []string{
	queue.Waiting, queue.Starting, queue.Pending, queue.Claimed, queue.Stopping, queue.Asleep, queue.Released, queue.Completed, queue.Failed,
	queue.EventStage, queue.EventMoved, queue.EventExtended, queue.EventWarning, queue.EventDegraded, queue.EventRecovered,
	queue.EventOutputs, queue.EventApproval, queue.EventDecision, queue.EventChange, queue.EventFlag, queue.EventRound,
	queue.EventNotice, backstage.EventLabels, endedEvents,
}

// parseEventTypes checks names of types, and spells out "ended".
func parseEventTypes(field string, names []string) (types []string, err error) {
	for _, name := range names {
		switch {
		case name == endedEvents:
			types = append(types, queue.Released, queue.Completed, queue.Failed)
		case slices.Contains(eventTypes, name):
			types = append(types, name)
		default:
			return nil, invalid(field, "there is no type of event %.40q%s", name, spelling.DidYouMean(name, eventTypes))
		}
	}
	return types, nil
}
