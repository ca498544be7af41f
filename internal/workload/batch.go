package workload

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

const (
	// eventLag is how long an event may be on its way. Nomad can say that a job is
	// gone before the news of how it ended has arrived.
	eventLag = 5 * time.Second
	// placingTime is longer than Nomad usually takes to place a job.
	placingTime = 2 * time.Second
)

// runOnce keeps Nomad from running a batch's group again, unless its file asks for
// that. Usher reports the first failure, but may be away when it happens.
func runOnce(group *api.TaskGroup) {
	group.ReschedulePolicy = cmp.Or(group.ReschedulePolicy, &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)})
	for _, task := range group.Tasks {
		if group.RestartPolicy == nil && task.RestartPolicy == nil && !deref(task.Lifecycle).Sidecar {
			task.RestartPolicy = &api.RestartPolicy{Attempts: new(0)}
		}
	}
}

// observeBatch goes by how the allocations ended, even if Nomad has collected the
// job since, and by the job only where they do not say.
func (r *Runner) observeBatch(ctx context.Context, l *Ledger, stage string, snapshot jobs.Snapshot) (Observation, error) {
	entry, job := l.find(stage)
	if index, _ := r.jobs.Index(); snapshot.Live && slices.ContainsFunc(snapshot.Allocations, mayRun) {
		job.liveAt = index
	}
	snapshot.Allocations = latestOf(snapshot.Allocations, slices.DeleteFunc(snapshot.Ended, func(a *jobs.Allocation) bool { return !a.Exited() }))
	groups, err := r.survey(ctx, l, stage, snapshot)
	if err != nil {
		return Observation{}, err
	}
	seen := r.conclude(ctx, job, stage, groups)
	unexplained := seen.State == stages.StageSubmitted && seen.Failure == nil && !r.before(entry.UpdatedAt.Add(placingTime), l.Environment)
	if seen.State == stages.StageHealthy || snapshot.Live && !unexplained {
		return seen, nil
	}

	// Listings leave out an allocation that was stopped, and a purge sends no event.
	listed, err := r.jobs.Allocations(ctx, job.Namespace, job.ID)
	if err != nil {
		return Observation{}, err
	}
	snapshot.Allocations = latestOf(snapshot.Allocations, listed)
	if groups, err = r.survey(ctx, l, stage, snapshot); err != nil {
		return Observation{}, err
	}
	seen = r.conclude(ctx, job, stage, groups)
	if seen.State == stages.StageHealthy || snapshot.Live || seen.Failure != nil && seen.Failure.Class != failure.Pending {
		return seen, nil
	}
	return r.concludeVanished(ctx, l, stage, seen, len(listed) > 0)
}

// concludeVanished gives the verdict on a batch that is not live in Nomad, and was not seen to end.
func (r *Runner) concludeVanished(ctx context.Context, l *Ledger, stage string, seen Observation, listed bool) (Observation, error) {
	entry, job := l.find(stage)
	standing, err := r.jobs.Lookup(ctx, job.Namespace, job.ID)
	if err != nil {
		return Observation{}, err
	}
	heard, err := r.jobs.HeardAll(job.Namespace, job.ID, max(entry.Since, job.liveAt))
	switch {
	case err != nil:
		return Observation{}, err
	case listed || standing.Index != 0:
		seen.Failure = stoppedByOperator(job, stage)
	case r.awaitsEvents(l, job):
		seen.Failure, seen.Reason = nil, "Nomad no longer has the job; waiting for word of how it ended"
	case heard:
		seen.Failure = stoppedByOperator(job, stage) // Nomad collects only what has ended, so this was a purge.
	default:
		seen.Failure = staged(failure.New(failure.ResultUnknown,
			"the result is unknown: Nomad has no trace of job %s and Usher did not see it end, so it may have succeeded, failed or never run", job.ID), stage)
	}
	return seen, nil
}

// awaitsEvents reports whether news of a job that Nomad does not have may still be on its way.
func (r *Runner) awaitsEvents(l *Ledger, job *Job) bool {
	if job.missingSince.IsZero() {
		job.missingSince = time.Now()
	}
	return r.before(job.missingSince.Add(eventLag), l.Environment)
}

// latestOf joins two accounts of a job's allocations, oldest first.
func latestOf(known, more []*jobs.Allocation) []*jobs.Allocation {
	byID := map[string]*jobs.Allocation{}
	for _, alloc := range slices.Concat(known, more) {
		if byID[alloc.ID] == nil || byID[alloc.ID].ModifyIndex < alloc.ModifyIndex {
			byID[alloc.ID] = alloc
		}
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *jobs.Allocation) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Name, b.Name))
	})
}

// withoutReruns leaves, of the allocations of one name, only the first that
// succeeded, if any did.
func withoutReruns(spec *api.TaskGroup, allocs []*jobs.Allocation) []*jobs.Allocation {
	successes := map[string]*jobs.Allocation{}
	for _, alloc := range slices.Backward(allocs) {
		if succeeded(spec, alloc) {
			successes[alloc.Name] = alloc
		}
	}
	return slices.DeleteFunc(allocs, func(a *jobs.Allocation) bool { return successes[a.Name] != nil && successes[a.Name] != a })
}

// succeeded reports whether a batch's allocation ran to its end. Nomad also calls
// one complete that it killed, whatever the exit code.
func succeeded(spec *api.TaskGroup, alloc *jobs.Allocation) bool {
	if alloc.ClientStatus != api.AllocClientStatusComplete || overran(alloc) {
		return false
	}
	led := slices.ContainsFunc(spec.Tasks, func(task *api.Task) bool { return task.Leader })
	return !slices.ContainsFunc(spec.Tasks, func(task *api.Task) bool {
		if !task.Lifecycle.Empty() || led && !task.Leader {
			return false // Nomad kills these when the others have finished.
		}
		state := deref(alloc.TaskStates[task.Name])
		exit := lastExit(state)
		return exit < 0 || state.Events[exit].ExitCode != 0 || interrupted(state.Events[:exit])
	})
}

// interrupted reports whether Nomad set about ending the last run in a task's history.
func interrupted(events []*api.TaskEvent) bool {
	for _, event := range slices.Backward(events) {
		switch event.Type {
		case api.TaskKilling, api.TaskRestartSignal:
			return true
		case api.TaskStarted:
			return false
		}
	}
	return false
}

func overran(alloc *jobs.Allocation) bool {
	return strings.Contains(alloc.ClientDescription, "max_run_duration")
}

func (in *instance) examineBatch(spec *api.TaskGroup) {
	working := slices.ContainsFunc(spec.Tasks, func(task *api.Task) bool {
		return deref(in.TaskStates[task.Name]).State == taskRunning && !deref(task.Lifecycle).Sidecar
	})
	switch {
	case succeeded(spec, in.Allocation):
		in.state, in.condition, in.failure = stages.StageHealthy, Healthy, nil
	case isLoss(in.Allocation):
		in.condition = Lost
	case in.Exited():
		in.condition, in.failure = Failed, cmp.Or(in.failure, in.whyCutOff(spec))
	case working && in.failure == nil:
		in.state, in.reason = stages.StageRunning, "running to completion"
	}
}

// whyCutOff explains a batch's allocation that ended before its tasks had.
func (in *instance) whyCutOff(spec *api.TaskGroup) *failure.Failure {
	switch {
	case overran(in.Allocation):
		return failure.New(failure.BatchFailed, "group %q was killed after its max_run_duration of %s", in.TaskGroup, deref(spec.MaxRunDuration))
	case strings.Contains(in.DesiredDescription, "not needed due to job update"):
		return failure.New(failure.JobStopped, "job %s was stopped or changed in Nomad, not by Usher", in.JobID)
	case in.ClientStatus == api.AllocClientStatusFailed && in.setback != nil:
		return in.setback
	}
	return failure.New(failure.NodeLost, "group %q was stopped on node %s before it had finished, as by a drain (%s)",
		in.TaskGroup, in.node(), cmp.Or(in.DesiredDescription, in.ClientDescription))
}

// exitCodes gives each task's last exit code; among instances, the worst.
func exitCodes(groups []group) map[string]int {
	codes := map[string]int{}
	for _, g := range groups {
		for _, in := range g.instances {
			for name, state := range in.TaskStates {
				if exit := lastExit(*state); exit >= 0 {
					codes[name] = cmp.Or(codes[name], state.Events[exit].ExitCode)
				}
			}
		}
	}
	return codes
}
