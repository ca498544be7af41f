package workload

import (
	"context"
	"maps"
	"slices"

	"github.com/usherq/usher/jobs"
)

// Gone reports, after Remove and Sync, whether all of a stage's tasks have
// exited. A job that has emptied is purged only then, because Nomad stops
// reporting on the allocations of a purged job.
func (r *Runner) Gone(ctx context.Context, l *Ledger, stage string) (bool, error) {
	for _, job := range l.Jobs {
		if job.Purged || !slices.Contains(slices.Collect(maps.Values(job.Groups)), stage) {
			continue
		}
		if job.Stuck && !job.Retired {
			continue // Waiting would keep the job's other stages, and so this one, from going.
		}
		if gone, err := r.goneFrom(ctx, l, job, stage); !gone {
			return false, err
		}
	}
	return true, nil
}

func (r *Runner) goneFrom(ctx context.Context, l *Ledger, job *Job, stage string) (bool, error) {
	if job.Dirty {
		return false, nil // Nomad may not have been told yet.
	}
	lingers := func(a *jobs.Allocation) bool {
		return !a.Exited() && (job.Groups[a.TaskGroup] == stage || job.Retired && job.Stuck)
	}
	// Memory can say "not yet", and a wake-up will follow. Only Nomad can say
	// "yes", since an allocation may be too new to have been heard of.
	known, err := r.jobs.Known(job.ID)
	if err != nil || slices.ContainsFunc(known.Allocations, lingers) {
		return false, err
	}
	allocs, err := r.jobs.Allocations(ctx, job.Namespace, job.ID)
	if err != nil || slices.ContainsFunc(allocs, lingers) {
		return false, err
	}
	for _, alloc := range allocs {
		if alloc.Exited() {
			r.health.Forget(l.Environment, alloc.ID)
		}
	}
	if job.Retired && !slices.ContainsFunc(allocs, func(a *jobs.Allocation) bool { return !a.Exited() }) {
		if err := r.jobs.Purge(ctx, job.Namespace, job.ID); err != nil {
			return false, err
		}
		job.Purged = true
	}
	return true, nil
}
