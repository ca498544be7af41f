package api

import (
	"context"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/wire"
)

// shownOfBatch bounds how many requests are read to say what a rollout waits for.
const shownOfBatch = 10

func (s *Server) rolloutRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/rollouts/plans", Access: Operator,
		ID: "plan-rollout", Summary: "Show what a rollout would do with each request, a page at a time"}, s.planRollout)
	handle(s, Route{Method: http.MethodPost, Path: "/rollouts", Access: Operator, Status: http.StatusAccepted,
		ID: "start-rollout", Summary: "Move live requests to a revision, in batches"}, s.startRollout)
	handle(s, Route{Method: http.MethodGet, Path: "/rollouts", Access: Operator,
		ID: "list-rollouts", Summary: "List rollouts, newest first"}, s.listRollouts)
	handle(s, Route{Method: http.MethodGet, Path: "/rollouts/{rollout}", Access: Operator,
		ID: "get-rollout", Summary: "Read a rollout, or wait until it moves on"}, s.getRollout)
	handle(s, Route{Method: http.MethodGet, Path: "/rollouts/{rollout}/requests", Access: Operator,
		ID: "list-rollout-requests", Summary: "List a rollout's requests, by their state in it"}, s.listRolloutRequests)
	handle(s, Route{Method: http.MethodPost, Path: "/rollouts/{rollout}/pause", Access: Operator,
		ID: "pause-rollout", Summary: "Have a rollout begin no more changes"}, s.pauseRollout)
	handle(s, Route{Method: http.MethodPost, Path: "/rollouts/{rollout}/resume", Access: Operator,
		ID: "resume-rollout", Summary: "Have a paused or stopped rollout go on"}, s.resumeRollout)
	handle(s, Route{Method: http.MethodPost, Path: "/rollouts/{rollout}/undo", Access: Operator,
		ID: "undo-rollout", Summary: "Move a rollout's requests back to what they had"}, s.undoRollout)
}

// RolloutRef names a rollout in a path.
type RolloutRef struct {
	Rollout string `path:"rollout" maxLength:"200" doc:"Its ID, or a template's name for the newest rollout to that."`
}

// SeenRollout names a rollout that is to be steered only if it is as the caller saw it.
type SeenRollout struct {
	RolloutRef
	IfEdition string `query:"if_edition" maxLength:"64" doc:"Do nothing, and answer 412, unless the rollout has this edition."`
}

func (seen SeenRollout) check(now *rollout.Rollout) error {
	if seen.IfEdition == "" || seen.IfEdition == now.Edition() {
		return nil
	}
	return problem(http.StatusPreconditionFailed, "the rollout to %s has moved on, and is %s now, so nothing was done; look at it again",
		rollout.Revision(now.Pins), now.State)
}

type listRolloutsInput struct {
	Cursor string `query:"cursor" maxLength:"100"`
}

type getRolloutInput struct {
	RolloutRef
	Patience
	After string `query:"after" maxLength:"100" doc:"With wait: answer once its version is not this one."`
}

type listRolloutRequestsInput struct {
	RolloutRef
	State  string `query:"state" enum:"pending,changing,overdue,moved,rolled_back,failed,refused,skipped,reverting,reverted,not_reverted"`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"50"`
	Cursor string `query:"cursor" maxLength:"200"`
}

func (s *Server) listRollouts(ctx context.Context, in *listRolloutsInput) (*reply[wire.RolloutPage], error) {
	found, next, err := s.Rollouts.List(ctx, in.Cursor)
	if err != nil {
		return nil, err
	}
	page := wire.RolloutPage{Items: make([]wire.Rollout, len(found)), Next: next}
	for i, r := range found {
		page.Items[i] = viewRollout(r)
	}
	return &reply[wire.RolloutPage]{page}, nil
}

func (s *Server) getRollout(ctx context.Context, in *getRolloutInput) (*reply[wire.Rollout], error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	r, err := s.Rollouts.Find(ctx, in.Rollout)
	if err != nil {
		return nil, err
	}
	if wait > 0 && r.Version == in.After {
		limits.From(ctx).Wait(func() int { return 0 })
		waiting, undrain := s.untilDrained(ctx)
		defer undrain()
		waiting, cancel := context.WithTimeout(waiting, wait)
		defer cancel()
		r = s.Rollouts.Await(waiting, r)
	}
	items, err := s.Rollouts.ItemsOf(ctx, r.ID, r.Batch[:min(len(r.Batch), shownOfBatch)])
	view := viewRollout(r)
	for _, item := range items {
		if request, err := s.Queue.Get(ctx, item.Request); err == nil && item.Detail == "" {
			item.Detail = course.WaitsFor(item, &request)
		}
		view.Batch = append(view.Batch, viewRolloutRequest(item))
	}
	return &reply[wire.Rollout]{view}, err
}

func (s *Server) listRolloutRequests(ctx context.Context, in *listRolloutRequestsInput) (*reply[wire.RolloutRequestPage], error) {
	cursor, err := decodeCursor(in.Cursor)
	if err != nil {
		return nil, err
	}
	r, err := s.Rollouts.Find(ctx, in.Rollout)
	if err != nil {
		return nil, err
	}
	items, next, err := s.Rollouts.Items(ctx, r.ID, course.ItemState(in.State), cursor, in.Limit)
	page := wire.RolloutRequestPage{Items: make([]wire.RolloutRequest, len(items)), Next: encodeCursor(next)}
	for i, item := range items {
		page.Items[i] = viewRolloutRequest(item)
	}
	return &reply[wire.RolloutRequestPage]{page}, err
}

func (s *Server) pauseRollout(ctx context.Context, in *SeenRollout) (*reply[wire.Rollout], error) {
	return s.editRollout(ctx, *in, func(r *rollout.Rollout, now time.Time) error {
		r.Pause(auth.From(ctx).Subject, now)
		return nil
	})
}

func (s *Server) resumeRollout(ctx context.Context, in *SeenRollout) (*reply[wire.Rollout], error) {
	return s.editRollout(ctx, *in, func(r *rollout.Rollout, _ time.Time) error {
		if err := r.Resume(); err != nil {
			return problem(http.StatusConflict, "rollout %s: %v", r.ID, err)
		}
		why, err := s.mover().Retraction(ctx, r.Pins)
		if why != "" && !r.Back {
			return problem(http.StatusConflict, "%s; undo rollout %s, or start one to another revision", why, r.ID)
		}
		return err
	})
}

func (s *Server) undoRollout(ctx context.Context, in *SeenRollout) (*reply[wire.Rollout], error) {
	return s.editRollout(ctx, *in, func(r *rollout.Rollout, _ time.Time) error {
		r.Undo()
		return nil
	})
}

func (s *Server) editRollout(ctx context.Context, seen SeenRollout, edit func(*rollout.Rollout, time.Time) error) (*reply[wire.Rollout], error) {
	r, err := s.Rollouts.Find(ctx, seen.Rollout)
	if err == nil {
		r, err = s.Rollouts.Edit(ctx, r.ID, func(r *rollout.Rollout, now time.Time) error {
			if err := seen.check(r); err != nil {
				return err
			}
			return edit(r, now)
		})
	}
	if err != nil {
		return nil, err
	}
	s.changed(ctx, "/rollouts/"+r.ID, "template="+r.Pins)
	return &reply[wire.Rollout]{viewRollout(r)}, nil
}

func viewRollout(r *rollout.Rollout) wire.Rollout {
	view := wire.Rollout{
		ID: r.ID, Template: rollout.Revision(r.Pins), State: string(r.State), Reason: r.Reason, Undo: r.Back, Version: r.Version, Edition: r.Edition(),
		From: r.Filter.Template, Owner: r.Filter.Owner, Labels: r.Filter.Labels, Inputs: r.InputNames,
		BatchSize: r.BatchSize, MaxRollbacks: r.MaxRollbacks, BatchTimeout: formatDuration(r.Timeout),
		Selecting: r.Selecting(), Total: r.Total(), Counts: map[string]int{}, InBatch: len(r.Batch),
		By: r.By, CreatedAt: r.Began,
	}
	for state, n := range r.Counts {
		view.Counts[string(state)] = n
	}
	if !r.Moving() {
		view.KeptUntil = r.RestingSince.Add(course.Keep)
	}
	return view
}

func viewRolloutRequest(item course.Item) wire.RolloutRequest {
	return wire.RolloutRequest{
		Request: item.Request, Name: item.Name, Owner: item.Owner, From: rollout.Revision(item.From), State: string(item.State), Detail: item.Detail,
	}
}
