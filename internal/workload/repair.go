package workload

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// farOff is a reschedule delay that Usher's own request always comes before.
const farOff = 24 * time.Hour

// Condemn has the next Sync replace some of a stage's allocations. Observe
// ignores them from now on.
func (l *Ledger) Condemn(stage string, allocations ...string) {
	if entry := l.Stages[stage]; entry != nil {
		entry.Condemned = append(entry.Condemned, allocations...)
	}
}

// Reconsider has the next Sync make Nomad look at a stage afresh, for when it
// leaves an instance missing and gives no reason.
func (l *Ledger) Reconsider(stage string) {
	if entry, job := l.find(stage); entry != nil {
		entry.Replaced = nil
		entry.nudge(job)
	}
}

// Rejudge has the next Sync make Nomad judge the health of a stage's allocations afresh.
func (l *Ledger) Rejudge(stage string) {
	if entry, job := l.find(stage); entry != nil {
		entry.nudge(job)
	}
}

func (e *Entry) condemned(id string) bool {
	return slices.Contains(e.Condemned, id) || slices.Contains(e.Replaced, id)
}

// nudge makes a new version of the job in which the entry's groups are updated in
// place. That ends a deployment that holds their replacements back, and leaves
// their healthy allocations alone.
func (e *Entry) nudge(job *Job) {
	e.Nudges++
	e.Evaluate, job.Dirty = true, true
}

// nudged returns a group as it is after so many nudges.
func nudged(group api.TaskGroup, nudges int) *api.TaskGroup {
	group.Constraints = append(slices.Clone(group.Constraints), api.NewConstraint("${node.datacenter}", "!=", fmt.Sprint("usher-repair-", nudges)))
	if !mayReschedule(group.ReschedulePolicy) {
		// Nomad refuses to reschedule on request what it would never reschedule by itself.
		group.ReschedulePolicy = &api.ReschedulePolicy{
			Attempts: new(1), Unlimited: new(false), DelayFunction: new("constant"), Delay: new(farOff), Interval: new(2 * farOff),
		}
	}
	return &group
}

// repair does what Condemn and Reconsider asked for. The entry's job is written.
func (r *Runner) repair(ctx context.Context, job *Job, entry *Entry) error {
	if entry.Evaluate {
		if err := r.jobs.Evaluate(ctx, job.Namespace, job.ID); err != nil {
			return err
		}
		entry.Evaluate = false
	}
	if len(entry.Condemned) == 0 {
		return nil
	}
	snapshot, err := r.jobs.Known(job.ID)
	if err != nil {
		return err
	}
	rescheduled, err := r.replace(ctx, job, entry, snapshot.Allocations)
	if err != nil {
		return err
	}
	entry.Replaced = slices.DeleteFunc(append(entry.Replaced, entry.Condemned...), func(id string) bool {
		return !slices.ContainsFunc(slices.Concat(snapshot.Allocations, snapshot.Ended), func(a *jobs.Allocation) bool { return a.ID == id })
	})
	if entry.Condemned = nil; !rescheduled {
		entry.nudge(job)
		return fmt.Errorf("job %s: %w", job.ID, ErrCommitFirst)
	}
	return nil
}

// replace reports false if a deployment or the job's own policy keeps Nomad from
// replacing one that has exited.
func (r *Runner) replace(ctx context.Context, job *Job, entry *Entry, allocs []*jobs.Allocation) (bool, error) {
	exited, allowed := false, true
	for _, alloc := range allocs {
		switch {
		case !slices.Contains(entry.Condemned, alloc.ID) || isLoss(alloc) || !alloc.Wanted(): // Nomad replaces those unasked.
		case alloc.Exited():
			exited = true
			allowed = allowed && !slices.ContainsFunc(entry.groups(), func(g *api.TaskGroup) bool {
				return *g.Name == alloc.TaskGroup && !mayReschedule(g.ReschedulePolicy)
			})
		default:
			if err := r.jobs.Replace(ctx, alloc); err != nil {
				return false, err
			}
		}
	}
	if exited && allowed {
		return r.jobs.Reschedule(ctx, job.Namespace, job.ID)
	}
	return allowed, nil
}
