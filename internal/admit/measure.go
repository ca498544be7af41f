package admit

import (
	"context"
	"errors"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// measure sizes one request, or with no ID and owner, a pool's member.
func (a *Admitter) measure(ctx context.Context, r queue.Request) cycle.Size {
	if r.ID != "" && r.Inputs == "" { // They were too large to come with the list.
		whole, err := a.queue.Get(ctx, r.ID)
		if err != nil {
			return cycle.Size{Known: true, Outage: err.Error()}
		}
		if whole.Changes != r.Changes {
			return cycle.Size{Known: true, Outage: "it has just been changed"}
		}
		r = whole
	}
	template, err := a.templates.Pinned(ctx, r.Pins)
	if broken := (*templates.Error)(nil); errors.As(err, &broken) || errors.Is(err, templates.ErrNotFound) {
		return cycle.Size{Known: true, Failure: failure.New(failure.InvalidConfig, "its template cannot be loaded: %v", err)}
	} else if err != nil {
		return cycle.Size{Known: true, Outage: err.Error()}
	}
	planned, err := a.planner.Size(ctx, template,
		templates.Scope{Inputs: r.RawInputs(), RequestID: r.ID, Owner: r.Owner},
		stages.Request{ID: r.ID, Owner: r.Owner, Name: r.Name, Template: r.Template, Revision: r.Revision, Labels: r.Labels})
	if err != nil && !errors.As(err, &planned.Failure) {
		return cycle.Size{Known: true, Outage: err.Error()}
	}
	_, preemptible := backstage.GraceOf(template)
	return cycle.Size{
		Known: true, Template: template, Preemptible: preemptible, Tasks: planned.Tasks, Volumes: planned.Volumes,
		Needs:    capacity.FootprintOf(template.Stages, capacity.ResolveVolumes(planned.Stages, a.cluster.Namespace())),
		Volatile: planned.Volatile, Partial: planned.Partial, Failure: planned.Failure, PlaceTimeout: planned.PlaceTimeout, Rules: template.OnFailure,
	}
}
