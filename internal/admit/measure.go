package admit

import (
	"context"
	"errors"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// measure sizes one request, or with no ID and owner, a pool's member.
func (a *Admitter) measure(ctx context.Context, r queue.Request) size {
	template, err := a.templates.Pinned(ctx, r.Pins)
	if broken := (*templates.Error)(nil); errors.As(err, &broken) || errors.Is(err, templates.ErrNotFound) {
		return size{known: true, failure: failure.New(failure.InvalidConfig, "its template cannot be loaded: %v", err)}
	} else if err != nil {
		return size{known: true, outage: err.Error()}
	}
	planned, err := a.planner.Size(ctx, template,
		templates.Scope{Inputs: r.RawInputs(), RequestID: r.ID, Owner: r.Owner},
		stages.Request{ID: r.ID, Owner: r.Owner, Name: r.Name, Template: r.Template, Revision: r.Revision, Labels: r.Labels})
	if err != nil && !errors.As(err, &planned.Failure) {
		return size{known: true, outage: err.Error()}
	}
	return size{
		known: true, template: template, needs: footprintOf(template.Stages, planned.Stages), tasks: planned.Tasks,
		partial: planned.Partial, failure: planned.Failure, placeTimeout: planned.PlaceTimeout, rules: template.OnFailure,
	}
}
