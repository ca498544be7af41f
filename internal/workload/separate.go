package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
)

// separate plans a rewrite of a job that other stages run in. Where that would
// replace one of their allocations, it gives each stage that is to be written a
// job of its own, and fails with ErrCommitFirst.
func (r *Runner) separate(ctx context.Context, l *Ledger, job *Job) error {
	coming := l.unwritten(job)
	if job.Index == 0 || len(coming) == 0 || len(coming) == len(l.stagesOf(job)) {
		return nil
	}
	replaced, err := r.jobs.WouldReplace(ctx, l.compose(job, r.installation, l.groupsOf(job)))
	if _, refused := errors.AsType[*failure.Failure](err); err != nil && !refused {
		return err // A refusal comes again at the registration, which finds whose it is.
	}
	if !slices.ContainsFunc(replaced, func(group string) bool { return !slices.Contains(coming, job.Groups[group]) }) {
		return nil
	}
	var moved error
	for _, stage := range coming {
		entry := l.Stages[stage]
		if entry.Updated && !r.canLeave(ctx, l, job, stage) {
			continue
		}
		own := l.addJob(job.Frame)
		own.take(stage, entry.Groups)
		l.Stages[stage] = &Entry{Job: own.ID, Groups: entry.Groups}
		moved = fmt.Errorf("job %s: %w", own.ID, ErrCommitFirst)
	}
	return moved
}

// canLeave reports whether a stage that already runs in a job can be taken out of
// it and leave the others alone. That takes a rewrite too.
func (r *Runner) canLeave(ctx context.Context, l *Ledger, job *Job, stage string) bool {
	others := slices.DeleteFunc(l.groupsOf(job), func(g *api.TaskGroup) bool { return job.Groups[*g.Name] == stage })
	replaced, err := r.jobs.WouldReplace(ctx, l.compose(job, r.installation, others))
	return err == nil && len(replaced) == 0
}
