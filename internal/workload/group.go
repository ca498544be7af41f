package workload

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// After an update in place, the checks that pass may still be the old ones.
const inPlaceSettling = 1500 * time.Millisecond

// group is one of a stage's groups with its allocations sorted out, oldest first.
type group struct {
	spec *api.TaskGroup
	// instances are the present version's allocations.
	instances []*instance
	// earlier are the live allocations of earlier versions.
	earlier []*instance
	// absent are on disconnected nodes, and have a replacement until they come back.
	absent []*instance
	// losses were lost or preempted, and nothing runs in their place yet.
	losses []*instance
	// lost lists every allocation that went with its node.
	lost      []string
	unsettled bool
	// unplaced is why the scheduler left the group short.
	unplaced *failure.Failure
}

func (g group) short() bool { return len(g.instances) < jobs.Count(g.spec) }

// live lists the allocations of any version that may be running.
func (g group) live() []*instance {
	live := slices.DeleteFunc(slices.Concat(g.absent, g.earlier, g.instances), (*instance).Exited)
	slices.SortStableFunc(live, func(a, b *instance) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return live
}

func (g group) failure() (*failure.Failure, *instance) {
	for _, in := range slices.Concat(g.losses, g.instances) {
		if in.failure != nil {
			return in.failure, in
		}
	}
	return g.unplaced, nil
}

// survey judges each of a stage's groups. It does not change the ledger.
func (r *Runner) survey(ctx context.Context, l *Ledger, stage string, snapshot jobs.Snapshot) ([]group, error) {
	entry, job := l.find(stage)
	groups := make([]group, len(entry.Groups))
	for i, spec := range entry.Groups {
		allocs := slices.DeleteFunc(slices.Clone(snapshot.Allocations), func(a *jobs.Allocation) bool { return a.TaskGroup != *spec.Name })
		if jobs.IsBatch(job.Frame) {
			allocs = withoutReruns(spec, allocs)
		}
		g := &groups[i]
		g.spec = spec
		for n, alloc := range allocs {
			if err := r.sortOut(ctx, l, stage, g, alloc, allocs[n+1:]); err != nil {
				return nil, err
			}
		}
		if g.short() {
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
	if alloc.ClientStatus == api.AllocClientStatusLost || isDisconnected(alloc) && !alloc.Wanted() {
		g.lost = append(g.lost, alloc.ID)
	}
	// A batch that was told to stop has either finished or been cut off, and both count.
	leaving := !alloc.Wanted() && !isLoss(alloc) && !jobs.IsBatch(job.Frame)
	if leaving || entry.condemned(alloc.ID) || superseded(alloc, later) {
		return nil
	}
	if entry.Updated {
		current, err := r.jobs.RunsSince(ctx, alloc, cmp.Or(entry.Since, math.MaxUint64))
		if err != nil {
			return err
		}
		if !current {
			if !isLoss(alloc) && !alloc.Exited() {
				g.earlier = append(g.earlier, r.examineEarlier(ctx, l, stage, g.spec, alloc))
			}
			return nil
		}
		if alloc.CreateIndex < entry.Since && r.before(entry.UpdatedAt.Add(inPlaceSettling), l.Environment) {
			g.unsettled = true
		}
	}
	switch in := r.examine(ctx, l, stage, g.spec, alloc); {
	case isLoss(alloc) && in.failure != nil:
		g.losses = append(g.losses, in)
	case in.condition == Disconnected && slices.ContainsFunc(later, func(next *jobs.Allocation) bool { return next.Name == in.Name && next.Wanted() }):
		g.absent = append(g.absent, in)
	default:
		g.instances = append(g.instances, in)
	}
	return nil
}

// examineEarlier judges an allocation whose own version of the group is no longer
// known, and with it what its checks should be. One that was healthy is taken to
// be so until a task exits or a check fails.
func (r *Runner) examineEarlier(ctx context.Context, l *Ledger, stage string, spec *api.TaskGroup, alloc *jobs.Allocation) *instance {
	in := r.examine(ctx, l, stage, spec, alloc)
	if in.condition == Starting && in.proven(spec) && in.setback == nil && alloc.ClientStatus == api.AllocClientStatusRunning {
		in.condition = Unreported
	}
	return in
}

func isLoss(alloc *jobs.Allocation) bool {
	return alloc.DesiredStatus == api.AllocDesiredStatusEvict || alloc.ClientStatus == api.AllocClientStatusLost
}

func isDisconnected(alloc *jobs.Allocation) bool {
	return alloc.ClientStatus == api.AllocClientStatusUnknown
}

// superseded reports whether Nomad has replaced an allocation that ended. A
// loss stays news until its replacement has started: Nomad places that in the
// same step, and the loss would otherwise never be seen.
func superseded(alloc *jobs.Allocation, later []*jobs.Allocation) bool {
	lost := isLoss(alloc)
	return (lost || alloc.Exited() || !alloc.Wanted()) && slices.ContainsFunc(later, func(next *jobs.Allocation) bool {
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
