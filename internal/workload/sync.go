package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
)

// ErrCommitFirst means that Sync has put something in the ledger that must be stored
// before it goes on, such as the new index of a job that someone else wrote. Store
// the ledger, then call Sync again at once.
//
// Nomad has no fencing, so that store is the fence: a replica that has lost its
// lease is refused there, and never overwrites its successor's job.
var ErrCommitFirst = errors.New("store the ledger, and sync again")

// Sync makes Nomad match the ledger, and makes no call if it does already.
// Store the ledger before and after, whatever the result.
//
// When Nomad refuses a stage, the rest of its job is written without it; Sync
// returns the failure once, and Observe reports it from then on.
func (r *Runner) Sync(ctx context.Context, l *Ledger) error {
	var refusal error
	// Retired jobs go first: their successors may need their ports.
	for _, retired := range []bool{true, false} {
		for _, job := range l.Jobs {
			if job.Retired != retired {
				continue
			}
			for job.Dirty {
				err := r.syncOnce(ctx, l, job)
				if _, refused := errors.AsType[*failure.Failure](err); err != nil && !refused {
					return err
				}
				refusal = cmp.Or(refusal, err)
			}
		}
	}
	for _, stage := range slices.Sorted(maps.Keys(l.Stages)) {
		entry, job := l.find(stage)
		if err := r.repair(ctx, job, entry); err != nil {
			return err
		}
	}
	return refusal
}

// syncOnce leaves the job clean, or with fewer stages to write, or fails.
func (r *Runner) syncOnce(ctx context.Context, l *Ledger, job *Job) error {
	job.Namespace = cmp.Or(job.Namespace, r.jobs.Namespace())
	if job.Emptied || job.Retired && job.discarded && r.isOver(l, job) {
		err := r.jobs.Purge(ctx, job.Namespace, job.ID)
		job.Purged, job.Dirty = err == nil, err != nil
		return err
	}
	groups := l.groupsOf(job)
	if job.Retired || len(groups) == 0 {
		job.Retired = true
		return r.stop(ctx, job)
	}
	if job.Halted {
		job.Dirty = false
		return nil
	}
	if jobs.IsBatch(job.Frame) && job.Index == 0 {
		if cleared, err := r.clearBatch(ctx, l, job); !cleared {
			return err
		}
	} else if err := r.separate(ctx, l, job); err != nil {
		return err
	}
	index, err := r.jobs.Register(ctx, l.compose(job, r.installation, groups), job.Index)
	if refusal, ok := errors.AsType[*failure.Failure](err); ok {
		return r.blame(ctx, l, job, refusal)
	}
	if errors.Is(err, jobs.ErrConflict) {
		return r.adopt(ctx, l, job)
	}
	if err != nil {
		return err
	}
	l.accept(job, index)
	return nil
}

// stop does not trust Index to say whether the job was ever registered: a
// replica may have died before it could record that.
func (r *Runner) stop(ctx context.Context, job *Job) error {
	standing, err := r.jobs.Lookup(ctx, job.Namespace, job.ID)
	if err == nil && standing.Live {
		err = r.jobs.Stop(ctx, job.Namespace, job.ID)
	}
	if err != nil && (job.Index != 0 || !r.jobs.Forbidden(ctx, err)) {
		return err
	}
	neverRegistered := standing.Index == 0 && job.Index == 0
	job.Dirty, job.Purged = false, job.Purged || neverRegistered
	return nil
}

// adopt deals with a job that is not as the ledger last saw it.
func (r *Runner) adopt(ctx context.Context, l *Ledger, job *Job) error {
	standing, err := r.jobs.Lookup(ctx, job.Namespace, job.ID)
	switch {
	case err != nil:
		return err
	case jobs.IsBatch(job.Frame):
		// Its ID only ever had this content, and writing it would run it again.
		l.accept(job, max(standing.Index, job.Index, job.OfferedAfter, 1))
		return nil
	case !standing.Live:
		job.Halted, job.Dirty = true, false
		return nil
	default:
		job.Index = standing.Index
		return fmt.Errorf("job %s: %w", job.ID, ErrCommitFirst)
	}
}

func (l *Ledger) accept(job *Job, index uint64) {
	job.Index, job.Dirty, job.Stuck = index, false, false
	for _, stage := range l.unwritten(job) {
		entry := l.Stages[stage]
		entry.Since, entry.Accepted, entry.UpdatedAt = index, nil, time.Now().UTC()
	}
}

func (l *Ledger) unwritten(job *Job) []string {
	return slices.DeleteFunc(l.stagesOf(job), func(stage string) bool {
		return l.Stages[stage].Since != 0 || l.Stages[stage].Refusal != nil
	})
}

// blame finds the stage that Nomad refused, and takes it out of the job.
func (r *Runner) blame(ctx context.Context, l *Ledger, job *Job, refusal *failure.Failure) error {
	suspects := l.unwritten(job)
	if len(suspects) == 0 {
		// Nomad no longer takes what it once did, so groups that should go
		// will stay until the whole job is stopped.
		job.Dirty, job.Stuck = false, true
		return nil
	}
	culprit := suspects[0]
	for _, stage := range suspects[1:] {
		err := r.jobs.Validate(ctx, l.compose(job, r.installation, l.Stages[stage].groups()))
		if own, ok := errors.AsType[*failure.Failure](err); ok {
			culprit, refusal = stage, own
			break
		}
		if err != nil {
			return err
		}
	}
	l.Stages[culprit].Refusal = staged(refusal, culprit)
	return staged(refusal, culprit)
}
