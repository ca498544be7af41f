package workload

import (
	"context"
	"maps"
	"slices"

	"github.com/usherq/usher/jobs"
)

// Exit is how far the tasks of a stage that was removed are from having exited.
type Exit struct {
	// Done means that all have, and that no job is left to purge.
	Done bool
	// Nodes names those on which some have not.
	Nodes []string
	// Emptied lists the jobs to give to Ledger.Purge. That waits until now, because
	// Nomad stops reporting on the allocations of a purged job.
	Emptied []string
}

// MayRun reports whether Nomad may still have a job in which the stage has had groups.
func (l *Ledger) MayRun(stage string) bool { return len(l.jobsOf(stage)) > 0 }

func (l *Ledger) jobsOf(stage string) []*Job {
	return slices.DeleteFunc(slices.Clone(l.Jobs), func(job *Job) bool {
		// Waiting for a job that is stuck would keep its other stages, and so this one, from going.
		return job.Purged || job.Stuck && !job.Retired || !slices.Contains(slices.Collect(maps.Values(job.Groups)), stage)
	})
}

// Purge has the next Sync remove from Nomad some jobs that have emptied.
func (l *Ledger) Purge(ids ...string) {
	for _, job := range l.Jobs {
		if slices.Contains(ids, job.ID) {
			job.Emptied, job.Dirty = true, true
		}
	}
}

// ForgetPurged keeps the ledger of an environment that sleeps every night from growing.
func (l *Ledger) ForgetPurged() {
	for len(l.Jobs) > 0 && l.Jobs[0].Purged {
		l.Jobs, l.Forgotten = l.Jobs[1:], l.Forgotten+1
	}
}

// Discard is Remove for a batch of whose allocations nothing more is wanted. If they
// have all exited, its job is purged without being stopped first.
func (l *Ledger) Discard(stage string) {
	l.JobOf(stage).discarded = true
	l.Remove(stage)
}

// isOver reports, from memory, whether a job has had allocations and all have exited.
func (r *Runner) isOver(l *Ledger, job *Job) bool {
	known, err := r.jobs.Known(job.ID)
	if err != nil || len(known.Allocations) == 0 || slices.ContainsFunc(known.Allocations, mayRun) {
		return false
	}
	for _, alloc := range known.Allocations {
		r.health.Forget(l.Environment, alloc.ID)
	}
	return true
}

// Exit says how a stage stands after Remove and Sync.
func (r *Runner) Exit(ctx context.Context, l *Ledger, stage string) (Exit, error) {
	exit := Exit{Done: true}
	for _, job := range l.jobsOf(stage) {
		if job.Dirty {
			exit.Done = false // Nomad may not have been told yet.
			continue
		}
		if err := r.addExit(ctx, l, job, stage, &exit); err != nil {
			return Exit{}, err
		}
	}
	exit.Done = exit.Done && len(exit.Nodes)+len(exit.Emptied) == 0
	return exit, nil
}

func (r *Runner) addExit(ctx context.Context, l *Ledger, job *Job, stage string, exit *Exit) error {
	lingers := func(a *jobs.Allocation) bool {
		return mayRun(a) && (job.Groups[a.TaskGroup] == stage || job.Retired && job.Stuck)
	}
	// Memory can say "not yet", and a wake-up will follow. Only Nomad can say
	// "yes", since an allocation may be too new to have been heard of.
	known, err := r.jobs.Known(job.ID)
	allocs := known.Allocations
	if err == nil && !slices.ContainsFunc(allocs, lingers) {
		allocs, err = r.jobs.Allocations(ctx, job.Namespace, job.ID)
	}
	if err != nil {
		return err
	}
	for _, alloc := range allocs {
		if alloc.Exited() {
			r.health.Forget(l.Environment, alloc.ID)
		} else if lingers(alloc) && !slices.Contains(exit.Nodes, alloc.NodeName) {
			exit.Nodes = append(exit.Nodes, alloc.NodeName)
		}
	}
	if job.Retired && !slices.ContainsFunc(allocs, mayRun) {
		exit.Emptied = append(exit.Emptied, job.ID)
	}
	return nil
}

// mayRun is false on a disconnected node as on a lost one: Nomad stops the
// allocation if the node ever comes back, and need not say so before.
func mayRun(a *jobs.Allocation) bool { return !a.Exited() && !isDisconnected(a) }
