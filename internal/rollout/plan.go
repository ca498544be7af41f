package rollout

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/queue"
)

// A plan asks Nomad and the modules about each stage, so a page has few, and makes fewer at once.
const planPage, plansAtOnce = 25, 4

// Plan is what a rollout would do with one request.
type Plan struct {
	Request string `json:"request"`
	Name    string `json:"name,omitempty"`
	Owner   string `json:"owner"`
	State   string `json:"state"`
	From    string `json:"from" doc:"Its template and revision."`

	Steps   []engine.Step `json:"steps,omitempty"`
	Failure string        `json:"failure,omitempty" doc:"Why its change would fail if it were made now. It is tried all the same."`
	Refused string        `json:"refused,omitempty" doc:"Why the revision does not take its inputs. It is left as it is."`
	Skipped string        `json:"skipped,omitempty" doc:"Why no rollout applies to it."`
}

// PlanPage is part of a rollout's plans. It leaves out the requests that have the revision already, and so may be empty.
type PlanPage struct {
	Pins  string `json:"pins" doc:"The revisions that the template and its imports resolved to."`
	Items []Plan `json:"items"`
	Next  string `json:"next" doc:"The cursor of the next page; empty on the last."`
}

// Plans returns a page of what an order would do now. It stores nothing.
func (m Mover) Plans(ctx context.Context, e *engine.Engine, order Order, cursor string) (PlanPage, error) {
	page, err := e.Queue.List(ctx, order.Filter, cursor, planPage)
	if err != nil {
		return PlanPage{}, err
	}
	plans := make([]Plan, len(page.Items))
	planning, ctx := errgroup.WithContext(ctx)
	planning.SetLimit(plansAtOnce)
	for i := range page.Items {
		planning.Go(func() (err error) {
			plans[i], err = m.plan(ctx, e, order, &page.Items[i])
			return err
		})
	}
	if err := planning.Wait(); err != nil {
		return PlanPage{}, err
	}
	return PlanPage{Pins: order.Pins, Items: slices.DeleteFunc(plans, func(p Plan) bool { return p.Request == "" }), Next: page.Next}, nil
}

// plan gives the zero Plan for a request with which there is nothing to do.
func (m Mover) plan(ctx context.Context, e *engine.Engine, order Order, r *queue.Request) (Plan, error) {
	move, err := m.move(ctx, order, r)
	if err != nil || move.Done {
		return Plan{}, err
	}
	plan := Plan{Request: r.ID, Name: r.Name, Owner: r.Owner, State: r.State, From: Revision(r.Pins), Refused: move.Refused, Skipped: move.Skipped}
	if move.Spec == nil {
		return plan, nil
	}
	planned, err := e.DryRun(ctx, *r, *move.Spec)
	if errors.Is(err, queue.ErrNotFound) { // Its environment has gone since it was listed.
		return plan, nil
	}
	if plan.Steps = planned.Steps; planned.Failure != nil {
		plan.Failure = planned.Failure.Error()
	}
	return plan, err
}
