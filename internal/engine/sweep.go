package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

// Orphan is a job of this installation that Redis has no record of, as after a
// restart of Redis without its data. Someone may still be using it.
type Orphan struct {
	Job       string `json:"job"`
	Namespace string `json:"namespace"`
	Template  string `json:"template"`
}

// keepSweeping stops what a replica registered after it had lost its lease.
func (e *Engine) keepSweeping(ctx context.Context) {
	reported := 0
	for {
		orphans, err := e.Sweep(ctx)
		if err != nil {
			e.Logger.Debug("cannot sweep", "error", err)
		} else if len(orphans) != reported {
			if reported = len(orphans); reported > 0 {
				e.Logger.Warn("Nomad runs jobs of this installation that Redis has no record of; see usher orphans", "jobs", reported, "first", orphans[0].Job)
			}
		}
		if !wait.For(ctx, e.SweepEvery) {
			return
		}
	}
}

// Sweep removes the jobs that are on record as retired, and returns those
// that are not on record at all.
func (e *Engine) Sweep(ctx context.Context) ([]Orphan, error) {
	listed, records, err := e.survey(ctx)
	if err != nil {
		return nil, err
	}
	for _, job := range listed {
		if records[job.ID] == queue.JobRetired {
			err = errors.Join(err, e.retire(ctx, job))
		}
	}
	return orphansOf(listed, records), err
}

// survey asks Nomad first: a job is recorded before it is registered.
func (e *Engine) survey(ctx context.Context) ([]jobs.Listed, map[string]queue.JobRecord, error) {
	listed, err := e.Jobs.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	listed = slices.DeleteFunc(listed, func(job jobs.Listed) bool { return job.Meta[jobs.MetaInstallation] != e.Installation })
	ids := make([]string, len(listed))
	for i, job := range listed {
		ids[i] = job.ID
	}
	records, err := e.Queue.JobRecords(ctx, ids)
	return listed, records, err
}

// retire stops a job, and on a later sweep, once its tasks have exited, purges it.
func (e *Engine) retire(ctx context.Context, job jobs.Listed) error {
	if !job.Stopped {
		e.Logger.Info("stopping a job that should not be running", "job", job.ID)
		return e.Jobs.Stop(ctx, job.Namespace, job.ID)
	}
	allocations, err := e.Jobs.Allocations(ctx, job.Namespace, job.ID)
	if err != nil || slices.ContainsFunc(allocations, func(a *jobs.Allocation) bool { return !a.Exited() }) {
		return err
	}
	return e.Jobs.Purge(ctx, job.Namespace, job.ID)
}

func orphansOf(listed []jobs.Listed, records map[string]queue.JobRecord) []Orphan {
	orphans := []Orphan{}
	for _, job := range listed {
		if records[job.ID] == queue.JobUnknown && !job.Stopped {
			orphans = append(orphans, Orphan{Job: job.ID, Namespace: job.Namespace, Template: job.Meta[jobs.MetaTemplate]})
		}
	}
	return orphans
}

// Orphans lists the jobs that the sweeper leaves for an operator to decide on.
func (e *Engine) Orphans(ctx context.Context) ([]Orphan, error) {
	listed, records, err := e.survey(ctx)
	return orphansOf(listed, records), err
}

// StopOrphans stops the named jobs. It fails with queue.ErrNotFound, and stops
// none, if one is not an orphan.
func (e *Engine) StopOrphans(ctx context.Context, ids []string) error {
	orphans, err := e.Orphans(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(orphans, func(o Orphan) bool { return o.Job == id }) {
			return fmt.Errorf("%w: job %q is not an orphan of this installation", queue.ErrNotFound, id)
		}
	}
	if _, err := e.Queue.RetireJobs(ctx, ids); err != nil {
		return err
	}
	_, err = e.Sweep(ctx)
	return err
}
