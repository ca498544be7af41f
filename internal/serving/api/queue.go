package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// One call cancels up to cancelBatch requests, from up to cancelPages pages of the list.
const (
	cancelBatch = 500
	cancelPages = 100
)

func (s *Server) queueRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/queue", Access: AnyCaller,
		ID: "get-queue", Summary: "List the waiting requests in order"}, s.waitingList)
	handle(s, Route{Method: http.MethodPost, Path: "/queue/cancel", Access: AnyCaller,
		ID: "cancel-requests", Summary: "Cancel the requests that match a filter"}, s.cancelMatching)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/front", Access: Operator,
		ID: "move-to-front", Summary: "Put a waiting request before all others"}, s.moveToFront)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/priority", Access: Operator,
		ID: "set-priority", Summary: "Change a waiting request's priority"}, s.setPriority)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/retry", Access: AnyCaller,
		ID: "retry-request", Summary: "Put a failed request back on the list"}, s.retry)
}

func (s *Server) waitingList(ctx context.Context, in *Listing) (*reply[wire.WaitingList], error) {
	page, err := s.page(ctx, *in, queue.Waiting)
	if err != nil {
		return nil, err
	}
	settings, err := s.Queue.Settings(ctx)
	if err != nil {
		return nil, err
	}
	list := wire.WaitingList{RequestPage: page, Paused: settings.On(pausedSetting, "")}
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
	return &reply[wire.WaitingList]{list}, nil
}

type guardedInput struct {
	RequestRef
	StateGuard
}

func (s *Server) moveToFront(ctx context.Context, in *guardedInput) (*reply[wire.Request], error) {
	return s.act(in.guarded(ctx), in.RequestRef, s.Queue.MoveToFront)
}

// retry holds an owner to what a new request would have to pass.
func (s *Server) retry(ctx context.Context, in *guardedInput) (*reply[wire.Request], error) {
	ctx = in.guarded(ctx)
	if auth.From(ctx).Is(auth.Operator) {
		return s.act(ctx, in.RequestRef, s.Queue.Retry)
	}
	r, err := s.find(ctx, in.RequestRef)
	if err != nil {
		return nil, err
	}
	for i, pin := range strings.Fields(r.Pins) {
		_, err := s.Templates.Resolve(ctx, pin)
		if isArchivedImport := i > 0 && errors.Is(err, backstage.ErrArchived); errors.Is(err, templates.ErrRetracted) && !isArchivedImport {
			return nil, err
		}
	}
	retried, err := backstage.RetryWithinLimits(ctx, s.Queue, r.ID)
	return s.answerWith(ctx, retried.(queue.Request), err)
}

type setPriorityInput struct {
	RequestRef
	StateGuard
	Body wire.NewPriority
}

func (s *Server) setPriority(ctx context.Context, in *setPriorityInput) (*reply[wire.Request], error) {
	priority, err := parsePriority(in.Body.Priority)
	if err != nil {
		return nil, err
	}
	return s.act(in.guarded(ctx), in.RequestRef, func(ctx context.Context, id string) (queue.Request, error) {
		return s.Queue.SetPriority(ctx, id, priority)
	})
}

type cancelInput struct {
	DryRun bool `query:"dry_run" doc:"Only list what would be cancelled."`
	Body   wire.Cancellation
}

func (s *Server) cancelMatching(ctx context.Context, in *cancelInput) (*reply[wire.Cancelled], error) {
	body := in.Body
	filter, err := narrow(ctx, queue.Filter{
		Owner: body.Owner, Template: body.Template, Labels: body.Labels, Since: body.Since, Until: body.Until, State: cmp.Or(body.State, queue.Waiting),
	})
	if err != nil {
		return nil, err
	}
	if body.Owner == "" && body.Template == "" && len(body.Labels) == 0 && body.Since.IsZero() && body.Until.IsZero() && !body.All {
		return nil, invalid("all", "give an owner, a template, a label or a time, or say all to cancel every %s request", filter.State)
	}
	ids, next, err := s.listIDs(ctx, filter, body.Cursor)
	if err != nil {
		return nil, inField("cursor", err)
	}
	out := wire.Cancelled{Cancelled: []string{}, Next: next}
	for _, id := range ids {
		if !in.DryRun {
			_, err = s.Queue.Release(ctx, id, queue.ReleaseOptions{Reason: doneBy(ctx, "released"), Force: body.Force, IfState: filter.State})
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
	return &reply[wire.Cancelled]{out}, nil
}

// listIDs finds the requests for one call to cancel. Large requests make for short pages.
func (s *Server) listIDs(ctx context.Context, filter queue.Filter, cursor string) (ids []string, next string, _ error) {
	for range cancelPages {
		page, err := s.Queue.List(ctx, filter, cursor, cancelBatch-len(ids))
		if err != nil {
			return nil, "", err
		}
		for i := range page.Items {
			ids = append(ids, page.Items[i].ID)
		}
		if cursor = page.Next; cursor == "" || len(ids) == cancelBatch {
			break
		}
	}
	return ids, cursor, nil
}
