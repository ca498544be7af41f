package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/usherq/usher/internal/auth"
	"github.com/usherq/usher/queue"
)

// cancelBatch is how many requests one call cancels.
const cancelBatch = 500

func (s *Server) queueRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/queue", Access: AnyCaller,
		ID: "get-queue", Summary: "List the waiting requests in order"}, s.waitingList)
	handle(s, Route{Method: http.MethodPost, Path: "/queue/cancel", Access: Operator,
		ID: "cancel-requests", Summary: "Cancel the requests that match a filter"}, s.cancelMatching)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/front", Access: Operator,
		ID: "move-to-front", Summary: "Put a waiting request before all others"}, s.moveToFront)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/priority", Access: Operator,
		ID: "set-priority", Summary: "Change a waiting request's priority"}, s.setPriority)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/retry", Access: Operator,
		ID: "retry-request", Summary: "Put a failed request back on the list"}, s.retry)
}

// WaitingList is a page of the waiting list.
type WaitingList struct {
	RequestPage
	Paused          bool           `json:"paused,omitempty"`
	PausedTemplates []string       `json:"paused_templates,omitempty"`
	Counts          map[string]int `json:"counts,omitempty" doc:"All requests by state, whatever the filter. For operators."`
}

func (s *Server) waitingList(ctx context.Context, in *Listing) (*reply[WaitingList], error) {
	page, err := s.page(ctx, *in, queue.Waiting)
	if err != nil {
		return nil, err
	}
	settings, err := s.Queue.Settings(ctx)
	if err != nil {
		return nil, err
	}
	list := WaitingList{RequestPage: page, Paused: settings.On(pausedSetting, "")}
	for _, setting := range settings.All() {
		if setting.Name == pausedSetting && setting.Subject != "" && setting.Value == "true" {
			list.PausedTemplates = append(list.PausedTemplates, setting.Subject)
		}
	}
	if auth.From(ctx).Is(auth.Operator) {
		counts, err := s.Queue.Count(ctx)
		if err != nil {
			return nil, err
		}
		list.Counts = counts.ByState
	}
	return &reply[WaitingList]{list}, nil
}

func (s *Server) moveToFront(ctx context.Context, in *RequestRef) (*reply[Request], error) {
	return s.act(ctx, *in, s.Queue.MoveToFront)
}

func (s *Server) retry(ctx context.Context, in *RequestRef) (*reply[Request], error) {
	return s.act(ctx, *in, s.Queue.Retry)
}

// NewPriority is the body of POST /job/{id}/priority.
type NewPriority struct {
	Priority Scalar `json:"priority" doc:"From 1 to 100, higher first."`
}

type setPriorityInput struct {
	RequestRef
	Body NewPriority
}

func (s *Server) setPriority(ctx context.Context, in *setPriorityInput) (*reply[Request], error) {
	priority, err := parsePriority(in.Body.Priority)
	if err != nil {
		return nil, err
	}
	return s.act(ctx, in.RequestRef, func(ctx context.Context, id string) (queue.Request, error) {
		return s.Queue.SetPriority(ctx, id, priority)
	})
}

// Cancellation is the body of POST /queue/cancel.
type Cancellation struct {
	Owner    string            `json:"owner,omitempty"`
	Template string            `json:"template,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	State    string            `json:"state,omitempty" enum:"waiting,starting,pending,claimed" doc:"By default, waiting."`
	All      bool              `json:"all,omitempty" doc:"Needed when no owner, template or label is given."`
	Force    bool              `json:"force,omitempty" doc:"Also those that other requests depend on."`
	Cursor   string            `json:"cursor,omitempty" doc:"The next of the call before."`
}

// Cancelled says what one call to POST /queue/cancel did.
type Cancelled struct {
	Cancelled []string `json:"cancelled" doc:"Their IDs."`
	Kept      []string `json:"kept,omitempty" doc:"The IDs of those that other requests depend on."`
	Next      string   `json:"next" doc:"If this is not empty there may be more: call again with it as the cursor."`
}

type cancelInput struct {
	DryRun bool `query:"dry_run" doc:"Only list what would be cancelled."`
	Body   Cancellation
}

func (s *Server) cancelMatching(ctx context.Context, in *cancelInput) (*reply[Cancelled], error) {
	body := in.Body
	filter := queue.Filter{Owner: body.Owner, Template: body.Template, Labels: body.Labels, State: cmp.Or(body.State, queue.Waiting)}
	if filter.Owner == "" && filter.Template == "" && len(filter.Labels) == 0 && !body.All {
		return nil, invalid("all", "give an owner, a template or a label, or say all to cancel every %s request", filter.State)
	}
	page, err := s.Queue.List(ctx, filter, body.Cursor, cancelBatch)
	if err != nil {
		return nil, inField("cursor", err)
	}
	out := Cancelled{Cancelled: []string{}, Next: page.Next}
	for i := range page.Items {
		id := page.Items[i].ID
		if !in.DryRun {
			_, err = s.Queue.Release(ctx, id, queue.ReleaseOptions{Reason: releasedBy(ctx), Force: body.Force, IfState: filter.State})
		}
		switch {
		case err == nil:
			out.Cancelled = append(out.Cancelled, id)
		case errors.Is(err, queue.ErrConflict):
			out.Kept = append(out.Kept, id)
		case errors.Is(err, queue.ErrNotFound), errors.Is(err, queue.ErrStale): // it has moved on since it was listed
		default:
			return nil, err
		}
	}
	return &reply[Cancelled]{out}, nil
}
