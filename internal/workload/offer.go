package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usherq/usher/jobs"
)

// offerWindow is how long a stored offer lets this replica register a batch. It is
// too short for a successor to run the batch and remove its job meanwhile.
const offerWindow = 2 * time.Second

var errInDoubt = errors.New("finding out whether Nomad took the job before")

// Offer makes the first offer of each new batch, which spares Sync a store for that alone.
// Store the ledger before the next Sync.
func (r *Runner) Offer(l *Ledger) {
	for _, job := range l.Jobs {
		if !job.Dirty || job.Retired || job.Index != 0 || job.Offers != 0 || !jobs.IsBatch(job.Frame) {
			continue
		}
		if index, err := r.jobs.Index(); err == nil {
			job.Namespace = cmp.Or(job.Namespace, r.jobs.Namespace())
			job.offer(index)
		}
	}
}

func (j *Job) offer(after uint64) {
	j.Offers++
	j.OfferedAfter, j.offeredAt = after, time.Now()
}

// clearBatch reports whether a batch job that is not known to be in Nomad may be
// sent to it now. If not, either the ledger has changed or there is an error.
//
// Nomad collects a job that has ended without a trace, so that it is missing does
// not show that it never ran. Each sending is therefore stored first, as an offer,
// and one that may have arrived is not repeated unless it is certain that it did not.
func (r *Runner) clearBatch(ctx context.Context, l *Ledger, job *Job) (bool, error) {
	unsent := !job.offeredAt.IsZero()
	if unsent && time.Since(job.offeredAt) < offerWindow {
		job.offeredAt = time.Time{}
		return true, nil
	}
	index, err := r.jobs.Index()
	if err != nil {
		return false, err
	}
	if job.Offers > 0 && !unsent {
		if taken, err := r.mayHaveTaken(ctx, l, job); taken || err != nil {
			return false, err
		}
		index = job.OfferedAfter // The earlier sending may still arrive.
	}
	job.offer(index)
	return false, fmt.Errorf("job %s: %w", job.ID, ErrCommitFirst)
}

// mayHaveTaken finds out what became of an offer. Unless Nomad certainly did not
// take it, the job counts as written, and Observe gives the verdict.
func (r *Runner) mayHaveTaken(ctx context.Context, l *Ledger, job *Job) (bool, error) {
	standing, err := r.jobs.Lookup(ctx, job.Namespace, job.ID)
	if err != nil {
		return false, err
	}
	if standing.Index == 0 {
		if r.awaitsEvents(l, job) {
			return false, errInDoubt
		}
		heard, err := r.jobs.HeardAll(job.Namespace, job.ID, job.OfferedAfter)
		if known, _ := r.jobs.Known(job.ID); err != nil || heard && len(known.Allocations)+len(known.Ended) == 0 {
			job.missingSince = time.Time{}
			return false, err
		}
	}
	l.accept(job, max(standing.Index, job.OfferedAfter, 1))
	return true, nil
}
