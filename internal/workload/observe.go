package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// progress is the states that an observation can have, in order.
var progress = []stages.State{stages.StageSubmitted, stages.StagePlaced, stages.StageRunning, stages.StageHealthy}

// Observation is how a stage's groups stand at one moment.
type Observation struct {
	// State is that of the least advanced allocation. A batch stage is healthy
	// once all its tasks have exited with 0.
	State stages.State
	// Reason says in plain words what the stage is waiting for.
	Reason  string
	Pulling bool
	// Failure is what would end a start, pending classes included. Setback is the
	// latest failure of a task that is not healthy yet, even if Nomad goes on with it.
	Failure, Setback *failure.Failure
	// Instances includes those that were lost, until they are condemned or made good.
	Instances []Instance
	// Unplaced is Nomad's reason for an instance that is missing, if it gives one.
	Unplaced *failure.Failure
	// DataLost lists the moves since the last observation that the ledger remembers.
	DataLost []Move
	// Canaries are ready for Promote.
	Canaries Canaries
	// Overlooked means that Nomad will not see an instance's health unless it is told to Rejudge.
	Overlooked bool

	// Services is keyed by port label, and set once the stage is placed. It rides
	// out a hiccup. Traffic has the same form, and follows every instance at once.
	Services, Traffic map[string]any
	// Serving means that at least one instance of every group is healthy, as far as is known.
	Serving bool
	// ExitCodes is keyed by task, for a batch stage.
	ExitCodes          map[string]int
	Allocations, Nodes []string
	// Endpoints lists every address of every live allocation.
	Endpoints []string
	Restarts  int

	memory memory
}

// Canaries lists, by group, the allocations that both Nomad and Usher call healthy.
type Canaries map[string][]string

// Observe says how a stage stands, from memory when it can. Allocations of the
// stage's earlier versions count only towards Serving, Traffic and Endpoints. Give
// the observation to Ledger.Remember.
//
// Do not observe a batch stage again once it has been healthy: Nomad forgets it.
func (r *Runner) Observe(ctx context.Context, l *Ledger, stage string) (Observation, error) {
	entry, job, err := l.mustFind(stage)
	if err != nil {
		return Observation{}, err
	}
	batch := jobs.IsBatch(job.Frame)
	if job.Halted {
		return Observation{State: stages.StageSubmitted, Failure: stoppedByOperator(job, stage)}, nil
	}
	if entry.Since == 0 && !entry.Updated {
		return unwritten(Observation{}, entry, stage), nil
	}
	snapshot, err := r.snapshot(ctx, l, stage)
	switch {
	case err != nil:
		return Observation{}, err
	case batch:
		return r.observeBatch(ctx, l, stage, snapshot)
	case !snapshot.Live:
		return Observation{State: stages.StageSubmitted, Failure: stoppedByOperator(job, stage)}, nil
	}
	groups, err := r.survey(ctx, l, stage, snapshot)
	if err != nil {
		return Observation{}, err
	}
	seen := r.conclude(ctx, job, stage, groups)
	if entry.Since == 0 {
		return unwritten(seen, entry, stage), nil
	}
	// Nomad's word of a failure is enough, whatever Consul would have said.
	if seen.Failure == nil {
		if err := unknownHealth(groups); err != nil {
			return Observation{}, err
		}
		seen.Canaries, seen.Overlooked = readyCanaries(groups), r.anyOverlooked(l.Environment, job, groups)
	}
	seen.memory = entry.Served.clone()
	seen.DataLost = seen.memory.update(groups)
	return seen, nil
}

// snapshot does not ask Nomad whether it has a batch that it took a moment ago, and has sent no event about yet.
func (r *Runner) snapshot(ctx context.Context, l *Ledger, stage string) (jobs.Snapshot, error) {
	entry, job := l.find(stage)
	if jobs.IsBatch(job.Frame) {
		known, err := r.jobs.Known(job.ID)
		unheard := err == nil && known.Evaluation == nil && len(known.Allocations)+len(known.Ended) == 0
		if unheard && r.before(entry.UpdatedAt.Add(placingTime), l.Environment) {
			return jobs.Snapshot{Live: true}, nil
		}
	}
	return r.jobs.Snapshot(ctx, job.Namespace, job.ID)
}

// unwritten describes a stage whose groups Nomad has not taken.
func unwritten(seen Observation, entry *Entry, stage string) Observation {
	seen.State, seen.Reason, seen.Failure = stages.StageSubmitted, "waiting to be registered with Nomad", nil
	if entry.Refusal != nil {
		seen.Failure = staged(entry.Refusal, stage)
	}
	return seen
}

func stoppedByOperator(job *Job, stage string) *failure.Failure {
	return staged(failure.New(failure.JobStopped, "job %s was stopped in Nomad, not by Usher", job.ID), stage)
}

func unknownHealth(groups []group) (unknown error) {
	for _, g := range groups {
		for _, in := range g.instances {
			unknown = cmp.Or(unknown, in.unknown)
		}
	}
	return unknown
}

func (r *Runner) conclude(ctx context.Context, job *Job, stage string, groups []group) Observation {
	seen := Observation{State: stages.StageHealthy, Serving: true}
	var culprit *instance
	for _, g := range groups {
		seen.add(g)
		if f, in := g.failure(); f != nil && (seen.Failure == nil || seen.Failure.Class == failure.Pending && f.Class != failure.Pending) {
			seen.Failure, culprit = staged(f, stage), in
		}
	}
	if seen.State != stages.StageSubmitted || seen.Serving {
		seen.Services = servicesOf(job, groups)
	}
	if jobs.IsBatch(job.Frame) {
		seen.ExitCodes = exitCodes(groups)
	} else {
		seen.Traffic = trafficOf(job, groups)
	}
	if seen.Failure != nil {
		seen.Reason = seen.Failure.Detail
	}
	if culprit != nil && culprit.task != "" {
		culprit.failure.Logs = r.lastLines(ctx, culprit.Allocation, culprit.task)
		seen.Failure.Logs = culprit.failure.Logs
	}
	return seen
}

func (o *Observation) add(g group) {
	for _, in := range g.instances {
		o.lower(in.state, in.reason)
		if in.pulling {
			o.Pulling, o.Reason = true, in.reason
		}
		if in.state != stages.StageHealthy {
			o.Setback = cmp.Or(o.Setback, in.setback)
		}
		o.Restarts += in.Restarts()
		o.Allocations = append(o.Allocations, in.ID)
		if !slices.Contains(o.Nodes, in.NodeID) {
			o.Nodes = append(o.Nodes, in.NodeID)
		}
	}
	for _, in := range slices.Concat(g.losses, g.instances) {
		o.Instances = append(o.Instances, in.summarize())
	}
	for _, in := range g.live() {
		o.Endpoints = append(o.Endpoints, in.endpoints(g.spec)...)
	}
	o.Serving = o.Serving && (jobs.Count(g.spec) == 0 || slices.ContainsFunc(g.live(), (*instance).serves))
	o.Unplaced = cmp.Or(o.Unplaced, g.unplaced)
	switch {
	case len(g.earlier) > 0 && len(g.instances) > 0:
		// Not "submitted": a rolling update would outlast the deadline for placing.
		o.lower(stages.StageRunning, fmt.Sprintf("updating group %q: %d of the earlier version still run", *g.spec.Name, len(g.earlier)))
	case g.short():
		o.lower(stages.StageSubmitted, fmt.Sprintf("waiting for Nomad to place group %q", *g.spec.Name))
	case g.unsettled:
		o.lower(stages.StageRunning, fmt.Sprintf("updating group %q in place", *g.spec.Name))
	}
}

func (o *Observation) lower(state stages.State, reason string) {
	if slices.Index(progress, state) < slices.Index(progress, o.State) {
		o.State = state
		if !o.Pulling {
			o.Reason = reason
		}
	}
}

func readyCanaries(groups []group) Canaries {
	ready := Canaries{}
	for _, g := range groups {
		for _, in := range g.instances {
			if status := in.DeploymentStatus; status != nil && status.Canary && deref(status.Healthy) && in.state == stages.StageHealthy {
				ready[*g.spec.Name] = append(ready[*g.spec.Name], in.ID)
			}
		}
	}
	return ready
}

// Promote has Nomad go on with the update of each group whose canaries are all ready.
func (r *Runner) Promote(ctx context.Context, l *Ledger, stage string, ready Canaries) error {
	_, job := l.find(stage)
	if job == nil {
		return nil
	}
	for _, group := range slices.Sorted(maps.Keys(ready)) {
		if err := r.jobs.Promote(ctx, job.Namespace, job.ID, group, ready[group]); err != nil {
			return err
		}
	}
	return nil
}

// Current reports whether Observe has heard all that Nomad knows of a stage's
// allocations. Events can lag far behind on a machine that is short of processor time.
func (r *Runner) Current(ctx context.Context, l *Ledger, stage string) (bool, error) {
	entry, job := l.find(stage)
	if entry == nil || entry.Since == 0 {
		return true, nil
	}
	listed, err := r.jobs.Allocations(ctx, job.Namespace, job.ID)
	known, stale := r.jobs.Known(job.ID)
	return !slices.ContainsFunc(listed, func(alloc *jobs.Allocation) bool {
		return job.Groups[alloc.TaskGroup] == stage && alloc.Wanted() && !slices.ContainsFunc(known.Allocations, func(heard *jobs.Allocation) bool {
			return heard.ID == alloc.ID && heard.ClientStatus == alloc.ClientStatus
		})
	}), cmp.Or(err, stale)
}
