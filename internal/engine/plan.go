package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// Plan is what a change would do.
type Plan struct {
	// ID applies exactly this plan, for a day.
	ID    string `json:"id"`
	Steps []Step `json:"steps"`
	// Dependants are updated if the request's outputs change.
	Dependants []queue.Dependency `json:"dependants,omitempty"`
	// Failure is why the change would be refused now.
	Failure *failure.Failure `json:"failure,omitempty"`

	needs json.RawMessage
}

// Step is what a change would do to one stage. A stage that is to be updated
// only for values not yet known is left alone if those turn out the same.
type Step struct {
	Stage   string        `json:"stage"`
	Action  stages.Action `json:"action"`
	Changes []Difference  `json:"changes"`
	// Tasks must be approved first.
	Tasks []stages.Task `json:"tasks,omitempty"`
}

func (p Plan) drifted() (names []string) {
	for _, step := range p.Steps {
		if slices.ContainsFunc(step.Changes, func(d Difference) bool { return d.Drift }) {
			names = append(names, step.Stage)
		}
	}
	return names
}

// savedPlan is a plan with all that it was based on.
type savedPlan struct {
	Request string          `json:"request"`
	Changes int             `json:"changes"`
	Change  queue.Change    `json:"change"`
	Steps   json.RawMessage `json:"steps"`
}

// Preview reads the real state of a request's stages and plans a change to
// them. It changes nothing. For a request that has yet to start, every stage is to be created.
func (e *Engine) Preview(ctx context.Context, request queue.Request, options queue.ChangeOptions) (Plan, error) {
	saved := savedPlan{Request: request.ID, Changes: request.Changes, Change: queue.Change{Spec: options.Spec, Replace: options.Replace}}
	plan, err := e.planFor(ctx, request, saved.Change)
	if err != nil {
		return Plan{}, err
	}
	if plan.Dependants, err = e.Queue.Dependencies(ctx, request.ID); err != nil {
		return Plan{}, err
	}
	if saved.Steps, err = json.Marshal(plan.Steps); err != nil {
		return Plan{}, fmt.Errorf("encode the plan: %w", err)
	}
	text, err := json.Marshal(saved)
	if err != nil {
		return Plan{}, fmt.Errorf("encode the plan: %w", err)
	}
	plan.ID, err = e.Queue.SavePlan(ctx, text)
	return plan, err
}

// DryRun is Preview for a plan that is only shown. It stores nothing, so the plan has no ID.
func (e *Engine) DryRun(ctx context.Context, request queue.Request, spec queue.Spec) (Plan, error) {
	return e.planFor(ctx, request, queue.Change{Spec: spec})
}

func (e *Engine) planFor(ctx context.Context, request queue.Request, change queue.Change) (Plan, error) {
	if request.Ending() {
		return Plan{}, fmt.Errorf("%w: it is %s, and cannot be changed", queue.ErrEnded, request.State)
	}
	environment := cmp.Or(request.Environment, backstage.DormancyOf(&request).Environment)
	if environment == "" {
		return e.previewOf(ctx, "", queue.Work{Spec: request.Spec, Request: &request}, change)
	}
	return e.preview(ctx, environment, change)
}

// ApplyPlan makes the change that Preview planned, and returns as Queue.Change
// does. It fails with queue.ErrStale if the same change would now do something else.
func (e *Engine) ApplyPlan(ctx context.Context, request queue.Request, id string) (queue.Request, string, error) {
	text, err := e.Queue.Plan(ctx, id)
	if err != nil {
		return queue.Request{}, "", err
	}
	var saved savedPlan
	if err := json.Unmarshal(text, &saved); err != nil {
		return queue.Request{}, "", fmt.Errorf("read plan %s: %w", id, err)
	}
	if saved.Request != request.ID {
		return queue.Request{}, "", fmt.Errorf("%w: plan %s is for another request", queue.ErrNotFound, id)
	}
	now, err := e.planFor(ctx, request, saved.Change)
	if err != nil {
		return queue.Request{}, "", err
	}
	steps, err := json.Marshal(now.Steps)
	if err != nil || saved.Changes != request.Changes || !bytes.Equal(steps, saved.Steps) {
		return queue.Request{}, "", fmt.Errorf("%w: the request has changed since plan %s was made; make a new one", queue.ErrStale, id)
	}
	return e.Queue.Change(ctx, request.ID, queue.ChangeOptions{Spec: saved.Change.Spec, Replace: saved.Change.Replace, IfChanges: &saved.Changes})
}
