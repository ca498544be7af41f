package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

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
	// Failure is what is wrong now, pending classes included.
	Failure *failure.Failure
	// Services is keyed by port label, and set once the stage is placed.
	Services map[string]any
	// Serving means that at least one instance of every group is healthy.
	Serving bool
	// ExitCodes is keyed by task, for a batch stage.
	ExitCodes          map[string]int
	Allocations, Nodes []string
	// Endpoints lists the address of every port of every allocation.
	Endpoints []string
	Restarts  int
}

// Observe says how a stage stands, from memory when it can, and promotes its
// canaries once they are healthy. Allocations of the stage's earlier versions
// count only towards Serving.
//
// Nomad forgets a finished batch job in time, which looks like a purge: do not
// observe a batch stage again once it has been healthy.
func (r *Runner) Observe(ctx context.Context, l *Ledger, stage string) (Observation, error) {
	entry, job, err := l.mustFind(stage)
	if err != nil {
		return Observation{}, err
	}
	seen := Observation{State: stages.StageSubmitted}
	switch {
	case entry.Refusal != nil:
		seen.Failure = staged(entry.Refusal, stage)
		return seen, nil
	case job.Halted:
		seen.Failure = stoppedByOperator(job, stage)
		return seen, nil
	case entry.Since == 0:
		seen.Reason = "waiting to be registered with Nomad"
		return seen, nil
	}
	snapshot, err := r.jobs.Snapshot(ctx, job.Namespace, job.ID)
	if err != nil {
		return Observation{}, err
	}
	if !snapshot.Live {
		seen.Failure = stoppedByOperator(job, stage)
		return seen, nil
	}
	groups, err := r.survey(ctx, l, stage, snapshot)
	if err != nil {
		return Observation{}, err
	}
	return r.conclude(ctx, job, stage, groups)
}

func stoppedByOperator(job *Job, stage string) *failure.Failure {
	return staged(failure.New(failure.JobStopped, "job %s was stopped in Nomad, not by Usher", job.ID), stage)
}

func (r *Runner) conclude(ctx context.Context, job *Job, stage string, groups []group) (Observation, error) {
	seen := Observation{State: stages.StageHealthy, Serving: true}
	var unknown error
	var culprit *instance
	for _, g := range groups {
		seen.add(g)
		if f, in := g.failure(); f != nil && (seen.Failure == nil || seen.Failure.Class == failure.Pending && f.Class != failure.Pending) {
			seen.Failure, culprit = staged(f, stage), in
		}
		for _, in := range g.instances {
			unknown = cmp.Or(unknown, in.unknown)
		}
	}
	if seen.State != stages.StageSubmitted {
		seen.Services = servicesOf(job, groups)
	}
	if jobs.IsBatch(job.Frame) {
		seen.ExitCodes = exitCodes(groups)
	}
	if seen.Failure != nil {
		// Nomad's word is enough for this, whatever Consul would have said.
		seen.Reason = seen.Failure.Detail
		if culprit != nil && culprit.task != "" {
			seen.Failure.Logs = r.lastLines(ctx, culprit.Allocation, culprit.task)
		}
		return seen, nil
	}
	if unknown != nil {
		return Observation{}, unknown
	}
	return seen, r.promote(ctx, job, groups)
}

func (o *Observation) add(g group) {
	serving := jobs.Count(g.spec) == 0 || g.earlierRunning
	for _, in := range g.instances {
		o.lower(in.state, in.reason)
		if in.pulling {
			o.Pulling, o.Reason = true, in.reason
		}
		serving = serving || in.state == stages.StageHealthy
		o.Restarts += in.Restarts()
		o.Allocations = append(o.Allocations, in.ID)
		if !slices.Contains(o.Nodes, in.NodeID) {
			o.Nodes = append(o.Nodes, in.NodeID)
		}
		for _, port := range in.Ports() {
			o.Endpoints = append(o.Endpoints, hostPort(port.HostIP, port.Value))
		}
	}
	o.Serving = o.Serving && serving
	switch {
	case g.earlier > 0 && len(g.instances) > 0:
		// Not "submitted": a rolling update would outlast the deadline for placing.
		o.lower(stages.StageRunning, fmt.Sprintf("updating group %q: %d of the earlier version still run", *g.spec.Name, g.earlier))
	case len(g.instances) < jobs.Count(g.spec):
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

// promote waits for Nomad to call the canaries healthy too, as it insists.
func (r *Runner) promote(ctx context.Context, job *Job, groups []group) error {
	for _, g := range groups {
		var ready []string
		for _, in := range g.instances {
			if status := in.DeploymentStatus; status != nil && status.Canary && deref(status.Healthy) && in.state == stages.StageHealthy {
				ready = append(ready, in.ID)
			}
		}
		if len(ready) == 0 {
			continue
		}
		if err := r.jobs.Promote(ctx, job.Namespace, job.ID, *g.spec.Name, ready); err != nil {
			return err
		}
	}
	return nil
}

// exitCodes gives each task's last exit code; among instances, the worst.
func exitCodes(groups []group) map[string]int {
	codes := map[string]int{}
	for _, g := range groups {
		for _, in := range g.instances {
			for name, task := range in.TaskStates {
				for _, event := range slices.Backward(task.Events) {
					if event.Type == api.TaskTerminated {
						codes[name] = cmp.Or(codes[name], event.ExitCode)
						break
					}
				}
			}
		}
	}
	return codes
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
