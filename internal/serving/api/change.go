package api

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// raceAttempts is how often a change is worked out again because another call
// got to the request first.
const raceAttempts = 10

// errChangeOver ends the wait for a change.
var errChangeOver = errors.New("the change is over")

func (s *Server) changeRoutes() {
	handle(s, Route{Method: http.MethodPatch, Path: "/job/{id}", Access: AnyCaller, Status: http.StatusAccepted,
		ID: "change-request", Summary: "Change a request's inputs, template or labels, or plan that"}, s.change)
	s.document(http.MethodPatch, "/job/{id}", http.StatusOK, "The plan, for a dry run", engine.Plan{})
	s.document(http.MethodPatch, "/job/{id}", http.StatusAccepted, "The request", wire.Request{})
	handle(s, Route{Method: http.MethodPut, Path: "/job/{id}", Access: AnyCaller, Status: http.StatusAccepted,
		MaxBody: maxArrayBody, Bulk: true, ID: "declare-request", Summary: "Make the request of this name, or change it if it is live"}, s.declare)
}

type changeInput struct {
	RequestRef
	Patience
	DryRun bool `query:"dry_run" doc:"Change nothing, and answer with the plan."`
	Body   *wire.Change
}

type changeOutput struct {
	Status int
	Body   any
}

func (s *Server) change(ctx context.Context, in *changeInput) (*changeOutput, error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	var body wire.Change
	if in.Body != nil {
		body = *in.Body
	}
	edits := body.Template != "" || body.Inputs != nil || len(body.Replace) > 0
	switch {
	case body.Plan != "" && (edits || in.DryRun):
		return nil, invalid("plan", "a plan is applied as it was made; leave out template, inputs, replace and dry_run")
	case body.Plan == "" && !edits && !in.DryRun && body.Labels == nil:
		return nil, invalid("body", "give inputs, a template, labels, stages to replace, or a plan")
	case in.DryRun:
		return s.preview(ctx, in.RequestRef, body)
	}
	r, id, err := s.queueChange(ctx, in.RequestRef, body, edits)
	if err != nil {
		return nil, err
	}
	r, warnings, err := s.relabel(ctx, r, body.Labels)
	if err != nil {
		return nil, err
	}
	var view wire.Request
	if id == "" {
		view = s.view(ctx, &r)
	} else {
		view = s.awaitChange(ctx, r, id, wait)
	}
	view.Warnings = append(view.Warnings, warnings...)
	return &changeOutput{http.StatusAccepted, view}, nil
}

// findToEdit refuses labels that would not do, before anything else is changed.
func (s *Server) findToEdit(ctx context.Context, ref RequestRef, labels labelEdits) (queue.Request, error) {
	r, err := s.find(ctx, ref)
	if err == nil && len(labels) > 0 {
		_, err = labels.over(r.Labels)
	}
	return r, err
}

func (s *Server) preview(ctx context.Context, ref RequestRef, body wire.Change) (*changeOutput, error) {
	r, err := s.findToEdit(ctx, ref, body.Labels)
	if err != nil {
		return nil, err
	}
	options, err := s.edited(ctx, &r, body)
	if err != nil {
		return nil, err
	}
	plan, err := s.Engine.Preview(ctx, r, options)
	return &changeOutput{http.StatusOK, plan}, s.engineError(err)
}

// queueChange builds on the request's newest inputs, so of two edits made at
// once neither is lost. With no edits and no plan there is no change, and no ID.
func (s *Server) queueChange(ctx context.Context, ref RequestRef, body wire.Change, edits bool) (queue.Request, string, error) {
	for attempt := 1; ; attempt++ {
		r, err := s.findToEdit(ctx, ref, body.Labels)
		if err != nil || !edits && body.Plan == "" {
			return r, "", err
		}
		if body.Plan != "" {
			r, id, err := s.Engine.ApplyPlan(ctx, r, body.Plan)
			return r, id, s.engineError(err)
		}
		options, err := s.edited(ctx, &r, body)
		if err != nil {
			return r, "", err
		}
		r, id, err := s.Queue.Change(ctx, r.ID, options)
		if !errors.Is(err, queue.ErrStale) || attempt == raceAttempts {
			return r, id, err
		}
	}
}

// edited works out what a request becomes.
func (s *Server) edited(ctx context.Context, r *queue.Request, body wire.Change) (options queue.ChangeOptions, err error) {
	if err := refuseChangeOfArray(r); err != nil {
		return options, err
	}
	var template *templates.Template
	if body.Template == "" {
		template, err = s.Templates.Pinned(ctx, r.Newest().Pins)
	} else {
		template, err = s.resolve(ctx, body.Template)
	}
	if err != nil {
		return options, err
	}
	options = queue.ChangeOptions{Replace: body.Replace, IfChanges: &r.Changes}
	if options.Spec, err = s.changedSpec(ctx, r, template, body.Inputs); err != nil {
		return options, err
	}
	return options, checkReplace(template, body.Replace)
}

// changedSpec is what a request becomes with a template, and some inputs laid over its newest.
func (s *Server) changedSpec(ctx context.Context, r *queue.Request, to *templates.Template, given map[string]json.RawMessage) (queue.Spec, error) {
	newest := r.Newest()
	from, err := s.Templates.Pinned(ctx, newest.Pins)
	if err != nil {
		return queue.Spec{}, err
	}
	var old map[string]json.RawMessage
	if err := json.Unmarshal(newest.RawInputs(), &old); err != nil {
		return queue.Spec{}, err
	}
	inputs := carriedOver(old, from, to)
	maps.Copy(inputs, given)
	return specOf(to, inputs, r.Owner)
}

// carriedOver returns the old values that the new template has inputs for. A
// sensitive one is not carried into an input that would show it.
func carriedOver(old map[string]json.RawMessage, from, to *templates.Template) map[string]json.RawMessage {
	sensitive := map[string]bool{}
	for _, input := range from.Inputs {
		sensitive[input.Name] = input.Sensitive
	}
	kept := map[string]json.RawMessage{}
	for _, input := range to.Inputs {
		if value, found := old[input.Name]; found && (input.Sensitive || !sensitive[input.Name]) {
			kept[input.Name] = value
		}
	}
	return kept
}

func checkReplace(template *templates.Template, replace []string) error {
	for _, name := range replace {
		if template.Stage(name) != nil {
			continue
		}
		var names []string
		for _, stage := range template.Stages {
			names = append(names, stage.Name)
		}
		return invalid("replace", "template %q has no stage %.70q%s", template.Name, name, spelling.DidYouMean(name, names))
	}
	return nil
}

// awaitChange answers with the request, whose change is the one with this ID.
// It waits until that is over and the request has settled.
func (s *Server) awaitChange(ctx context.Context, r queue.Request, id string, wait time.Duration) wire.Request {
	report := queue.ChangeReport{ID: id, State: queue.ChangeQueued}
	if r.Change != nil && r.Change.ID == id {
		report = *r.Change
	}
	deadline := time.Now().Add(wait)
	if wait > 0 && !report.Over() && r.State != queue.Asleep {
		waiting, cancel := s.waitFor(ctx, &r, wait)
		defer cancel()
		// However this ends, the report is the newest that is known.
		_ = s.Queue.FollowRequest(waiting, r.ID, r.LastEvent, func(event queue.Event) error {
			if event.Change != nil && event.Change.ID == id {
				report = *event.Change
			}
			if report.Over() {
				return errChangeOver
			}
			return nil
		})
		if fresh, err := s.Queue.Get(ctx, r.ID); err == nil {
			r = fresh
		}
	}
	r = s.await(ctx, r, time.Until(deadline), settled)
	view := s.view(ctx, &r)
	view.Change = &report
	return view
}

type declareInput struct {
	Name string `path:"id" doc:"The request's name."`
	Patience
	Body wire.Declaration
}

func (s *Server) declare(ctx context.Context, in *declareInput) (*accepted, error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	if in.Body.Name != "" && in.Body.Name != in.Name {
		return nil, invalid("name", "it differs from the name in the path")
	}
	in.Body.Name = in.Name
	submission, err := checkSubmission(ctx, &in.Body.Submission)
	if err == nil {
		ctx, err = s.count(ctx, submission.Owner)
	}
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		r, change, err := s.createOrChange(ctx, &in.Body, submission)
		raced := errors.Is(err, queue.ErrNameTaken) || errors.Is(err, queue.ErrEnded)
		switch {
		case raced && attempt < raceAttempts:
			continue
		case err != nil:
			return nil, err
		case change != "":
			r, warnings, err := s.applyTerms(ctx, r, &in.Body.Submission, submission)
			if err != nil {
				return nil, err
			}
			view := s.awaitChange(ctx, r, change, wait)
			view.Warnings = append(view.Warnings, warnings...)
			return &accepted{"/job/" + r.ID, view}, nil
		}
		r = s.await(ctx, r, wait, settled)
		return &accepted{"/job/" + r.ID, s.view(ctx, &r)}, nil
	}
}

// createOrChange returns the request, and the ID of the change if it was live.
func (s *Server) createOrChange(ctx context.Context, body *wire.Declaration, submission queue.Submission) (queue.Request, string, error) {
	r, err := s.Queue.Find(ctx, queue.Ref{Text: submission.Name, Owner: submission.Owner})
	switch {
	case err != nil && !errors.Is(err, queue.ErrNotFound):
		return r, "", err
	case err == nil && (r.Name != submission.Name || r.Owner != submission.Owner):
		return r, "", invalid("name", "it is the ID of a request; change that with PATCH, or choose another name")
	case err != nil || r.Ending():
		r, err = s.enqueue(ctx, &body.Submission, submission)
		return r, "", err
	case body.Each != nil:
		return r, "", problem(http.StatusConflict, "the name %q belongs to the live request %s, which cannot be changed into an array", r.Name, r.ID)
	}
	template, err := s.resolve(ctx, body.Template)
	if err != nil {
		return r, "", err
	}
	spec, err := specOf(template, body.Inputs, r.Owner)
	if err == nil {
		err = checkReplace(template, body.Replace)
	}
	if err == nil && len(submission.Labels) > 0 {
		_, err = labelsGiven(submission).over(r.Labels)
	}
	if err != nil {
		return r, "", err
	}
	return s.resubmit(ctx, &r, queue.ChangeOptions{Spec: spec, Replace: body.Replace}, backstage.LeaseOf(template))
}
