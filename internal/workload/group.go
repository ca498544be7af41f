package workload

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// After an update in place, the checks that pass may still be the old ones.
const inPlaceSettling = 1500 * time.Millisecond

// group is one of a stage's groups with its allocations sorted out.
type group struct {
	spec *api.TaskGroup
	// instances are the present version's allocations, oldest first.
	instances []*instance
	// losses were lost or preempted, and nothing runs in their place yet.
	losses []*instance
	// earlier counts the live allocations of earlier versions.
	earlier        int
	earlierRunning bool
	unsettled      bool
	// unplaced is why the scheduler left the group short.
	unplaced *failure.Failure
}

func (g group) failure() (*failure.Failure, *instance) {
	for _, in := range slices.Concat(g.losses, g.instances) {
		if in.failure != nil {
			return in.failure, in
		}
	}
	return g.unplaced, nil
}

// survey judges each of a stage's groups.
func (r *Runner) survey(ctx context.Context, l *Ledger, stage string, snapshot jobs.Snapshot) ([]group, error) {
	entry, job := l.find(stage)
	groups := make([]group, len(entry.Groups))
	for i, spec := range entry.Groups {
		allocs := slices.DeleteFunc(slices.Clone(snapshot.Allocations), func(a *jobs.Allocation) bool { return a.TaskGroup != *spec.Name })
		g := &groups[i]
		g.spec = spec
		for n, alloc := range allocs {
			if err := r.sortOut(ctx, l, stage, g, alloc, allocs[n+1:]); err != nil {
				return nil, err
			}
		}
		if len(g.instances) < jobs.Count(g.spec) {
			g.unplaced = placementFailure(job, entry, *spec.Name, snapshot.Evaluation, allocs)
		} else if !slices.ContainsFunc(g.instances, func(in *instance) bool { return in.state == stages.StagePlaced }) {
			g.losses = nil // The group is whole again, under whatever names.
		}
	}
	return groups, nil
}

// sortOut puts an allocation where it belongs in its group, if anywhere.
func (r *Runner) sortOut(ctx context.Context, l *Ledger, stage string, g *group, alloc *jobs.Allocation, later []*jobs.Allocation) error {
	entry, job := l.find(stage)
	if alloc.Exited() || !alloc.Wanted() {
		r.health.Forget(l.Environment, alloc.ID)
	}
	lost := isLoss(alloc)
	if slices.Contains(entry.Replaced, alloc.ID) || superseded(alloc, later) || !alloc.Wanted() && !lost {
		return nil
	}
	if entry.Updated {
		current, err := r.jobs.RunsSince(ctx, alloc, entry.Since)
		if err != nil {
			return err
		}
		if !current {
			if !lost && !alloc.Exited() {
				g.earlier++
				g.earlierRunning = g.earlierRunning || alloc.ClientStatus == api.AllocClientStatusRunning ||
					r.examine(ctx, l.Environment, job, g.spec, alloc).state == stages.StageHealthy
			}
			return nil
		}
		if alloc.CreateIndex < entry.Since && r.before(entry.UpdatedAt.Add(inPlaceSettling), l.Environment) {
			g.unsettled = true
		}
	}
	in := r.examine(ctx, l.Environment, job, g.spec, alloc)
	if lost {
		g.losses = append(g.losses, in)
	} else {
		g.instances = append(g.instances, in)
	}
	return nil
}

func isLoss(alloc *jobs.Allocation) bool {
	return alloc.DesiredStatus == api.AllocDesiredStatusEvict ||
		alloc.ClientStatus == api.AllocClientStatusLost || alloc.ClientStatus == api.AllocClientStatusUnknown
}

// superseded reports whether Nomad has replaced an allocation that ended. A
// loss stays news until its replacement has started: Nomad places that in the
// same step, and the loss would otherwise never be seen.
func superseded(alloc *jobs.Allocation, later []*jobs.Allocation) bool {
	lost := isLoss(alloc)
	return (lost || alloc.Exited()) && slices.ContainsFunc(later, func(next *jobs.Allocation) bool {
		started := next.ClientStatus != api.AllocClientStatusPending || next.Restarts() > 0
		return next.Name == alloc.Name && (started || !lost)
	})
}

// placementFailure believes an evaluation only if nothing has happened since.
func placementFailure(job *Job, entry *Entry, name string, eval *api.Evaluation, allocs []*jobs.Allocation) *failure.Failure {
	if eval == nil || eval.FailedTGAllocs[name] == nil || eval.ModifyIndex < entry.Since ||
		len(allocs) > 0 && eval.ModifyIndex < allocs[len(allocs)-1].CreateIndex {
		return nil
	}
	metrics := eval.FailedTGAllocs[name]
	return failure.OfPlacement(failure.Placement{
		Group: name, Datacenters: job.Frame.Datacenters,
		Filtered: metrics.ConstraintFiltered, Exhausted: metrics.DimensionExhausted, Quotas: metrics.QuotaExhausted,
	})
}
