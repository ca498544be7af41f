package workload

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// Repair has Nomad replace a stage's failed and unhealthy allocations now.
// Observe ignores them from then on. It changes the ledger: store that, then Sync.
func (r *Runner) Repair(ctx context.Context, l *Ledger, stage string) error {
	entry, job, err := l.mustFind(stage)
	if err != nil || entry.Since == 0 || job.Halted {
		return err
	}
	snapshot, err := r.jobs.Snapshot(ctx, job.Namespace, job.ID)
	if err != nil || !snapshot.Live {
		return err
	}
	groups, err := r.survey(ctx, l, stage, snapshot)
	if err != nil {
		return err
	}
	entry.Replaced = slices.DeleteFunc(entry.Replaced, func(id string) bool {
		return !slices.ContainsFunc(snapshot.Allocations, func(a *jobs.Allocation) bool { return a.ID == id })
	})
	for _, g := range groups {
		if err := r.repairGroup(ctx, job, entry, g); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) repairGroup(ctx context.Context, job *Job, entry *Entry, g group) error {
	for _, in := range g.losses {
		entry.Replaced = append(entry.Replaced, in.ID) // Nomad replaces these unasked.
	}
	// While a loss is being made good, what is not yet healthy is its replacement.
	sick := func(in *instance) bool {
		return in.state == stages.StageRunning && in.unknown == nil && !in.report.Healthy &&
			(in.report.Passed || !slices.ContainsFunc(g.instances, failed) && len(g.losses) == 0)
	}
	var exited []string
	for _, in := range g.instances {
		switch {
		case in.failure != nil && in.Exited():
			exited = append(exited, in.ID)
		case in.failure != nil || sick(in) && !jobs.IsBatch(job.Frame):
			if err := r.jobs.Replace(ctx, in.Allocation); err != nil {
				return err
			}
			entry.Replaced = append(entry.Replaced, in.ID)
		}
	}
	if len(exited) == 0 {
		return nil
	}
	if err := r.replaceExited(ctx, job, entry, g.spec); err != nil {
		return err
	}
	entry.Replaced = append(entry.Replaced, exited...)
	return nil
}

func failed(in *instance) bool { return in.failure != nil }

// replaceExited asks for a reschedule. Where the job forbids that, or a
// deployment is in the way, a new version of the group gets past both, at the
// price of replacing its healthy instances too.
func (r *Runner) replaceExited(ctx context.Context, job *Job, entry *Entry, spec *api.TaskGroup) error {
	if mayReschedule(spec.ReschedulePolicy) {
		if done, err := r.jobs.Reschedule(ctx, job.Namespace, job.ID); done || err != nil {
			return err
		}
	}
	if entry.Renewals == nil {
		entry.Renewals = map[string]int{}
	}
	entry.Renewals[*spec.Name]++
	entry.reopen()
	job.Dirty = true
	return nil
}

func mayReschedule(policy *api.ReschedulePolicy) bool {
	return policy == nil || deref(policy.Attempts) > 0 || policy.Unlimited == nil && policy.Attempts == nil || deref(policy.Unlimited)
}
