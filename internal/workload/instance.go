package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/health"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

const (
	// Without a check, only time tells a task that works from one that exits
	// at once. One that began long ago has shown that already.
	proving = time.Second
	// clockSkew is how far a node's clock may be from this replica's.
	clockSkew = 4 * time.Second
)

// Condition is how an allocation of a service stands.
type Condition string

// The conditions of an allocation.
const (
	// Starting has not been healthy since its tasks last began.
	Starting Condition = "starting"
	Healthy  Condition = "healthy"
	// Unreported was healthy, and now its checks are missing, as they are while
	// its node's Consul agent restarts. Nothing is known against it.
	Unreported Condition = "unreported"
	// Failing was healthy, and now a check fails.
	Failing Condition = "failing"
	// Restarting has a task that Nomad is about to start again in place.
	Restarting Condition = "restarting"
	// Disconnected is on a node that Nomad cannot reach, and may come back.
	Disconnected Condition = "disconnected"
	// Lost went with its node, or was preempted. Nomad replaces it unasked.
	Lost Condition = "lost"
	// Failed is one that Nomad has given up on.
	Failed Condition = "failed"
)

// Instance is Usher's judgement of one allocation.
type Instance struct {
	ID string
	// Name stays the same when the allocation is replaced.
	Name      string
	Condition Condition
	// Reason says in plain words why it is not healthy.
	Reason   string
	Pulling  bool
	Restarts int
	// Tolerance is how long it may be Failing.
	Tolerance time.Duration
	// Failure is what happened to one that is Lost or Failed. In any other
	// condition, it is a setback since it was last healthy that nobody asked for.
	Failure *failure.Failure
}

// instance is an allocation with all that is known of it.
type instance struct {
	*jobs.Allocation
	condition Condition
	state     stages.State
	reason    string
	pulling   bool
	// failure is what would end a start, and task is whose logs explain it.
	failure *failure.Failure
	task    string
	// setback is the latest failure of a task, even if Nomad goes on with it.
	setback *failure.Failure
	report  health.Report
	unknown error // why its health could not be told
	// served is nil for one that has never been healthy.
	served *Served
}

func (in *instance) summarize() Instance {
	summary := Instance{
		ID: in.ID, Name: in.Name, Condition: in.condition, Reason: in.reason, Pulling: in.pulling,
		Restarts: in.Restarts(), Tolerance: in.report.Tolerance, Failure: cmp.Or(in.failure, in.setback),
	}
	if in.condition == Healthy && in.served == nil {
		summary.Failure = nil // It is from before the first time that it was seen healthy.
	}
	return summary
}

// examine judges an allocation of one of a stage's groups.
func (r *Runner) examine(ctx context.Context, l *Ledger, stage string, spec *api.TaskGroup, alloc *jobs.Allocation) *instance {
	entry, job := l.find(stage)
	in := &instance{Allocation: alloc, condition: Starting, state: stages.StagePlaced, served: entry.Served[alloc.ID]}
	if isDisconnected(alloc) {
		in.condition, in.reason = Disconnected, fmt.Sprintf("node %s is disconnected; waiting for it to come back", in.node())
		return in
	}
	batch := jobs.IsBatch(job.Frame)
	evidence := in.evidence(spec, batch)
	if in.failure, in.task = failure.OfAllocation(evidence); in.failure != nil {
		in.failure.Detail += memoryRemark(spec, in.task, alloc.TaskStates[in.task])
	}
	in.setback = in.findSetback(spec, batch)
	switch {
	case batch:
		in.examineBatch(spec)
	case isLoss(alloc):
		in.condition = Lost
	case alloc.Exited():
		in.condition = Failed
		in.failure = cmp.Or(in.failure, failure.New(failure.CrashLoop, "every task of group %q has exited", alloc.TaskGroup))
	case in.failure != nil || in.restarting(spec):
		in.condition = Restarting
	default:
		r.examineService(ctx, l.Environment, spec, in)
	}
	if in.state == stages.StagePlaced {
		in.explain(evidence.Tasks)
	}
	return in
}

func (r *Runner) examineService(ctx context.Context, environment string, spec *api.TaskGroup, in *instance) {
	// A task may come back from a restart with another address, as a container does.
	restarts := in.lastingRestarts(spec)
	if before, _ := r.restarts.Get(in.ID); before != restarts {
		r.restarts.Add(in.ID, restarts)
		r.health.Forget(environment, in.ID)
	}
	services, node := lastingServices(spec), deref(r.jobs.Node(in.NodeID))
	in.report, in.unknown = r.health.Check(ctx, health.Target{
		Key: environment, AllocID: in.ID, Namespace: in.Namespace, Services: services,
		ConsulNode: node.Attributes["unique.consul.name"], ConsulDatacenter: node.Attributes["consul.datacenter"],
	})
	passing := in.report.Healthy && in.unknown == nil
	proof := provesLife(services)
	running, started := in.running(spec)
	runningFor := func(d time.Duration) bool {
		return time.Since(started) > d+clockSkew || !r.before(in.RunningSince.Add(d), environment)
	}
	switch {
	case !running && passing && proof && len(spec.Tasks) == 1 && in.untroubled():
		// The check's word can come well before Nomad's, and is as good.
	case !running:
		return
	case !passing && (!in.checksAreWaived(spec) || !in.proven(spec) && !runningFor(minHealthyTime(spec))):
		in.state, in.reason, in.condition = stages.StageRunning, in.report.Reason, in.conditionWhenNotPassing(spec, started)
		return
	case !proof && !in.proven(spec) && !runningFor(proving):
		in.state, in.reason = stages.StageRunning, "making sure that its tasks keep running"
		return
	}
	if task := r.unfinishedPoststart(environment, spec, in); task != "" {
		in.state, in.reason = stages.StageRunning, fmt.Sprintf("waiting for the poststart task %q to finish", task)
		return
	}
	in.state, in.condition = stages.StageHealthy, Healthy
}

// checksAreWaived reports whether a deployment of the job would not go by the checks.
func (in *instance) checksAreWaived(spec *api.TaskGroup) bool {
	switch deref(deref(spec.Update).HealthCheck) {
	case "task_states":
		return true
	case "manual":
		return in.served != nil || deref(deref(in.DeploymentStatus).Healthy)
	}
	return false
}

func (in *instance) conditionWhenNotPassing(spec *api.TaskGroup, started time.Time) Condition {
	switch {
	case !in.proven(spec):
		return Starting
	case in.served.Restarts > 0 && time.Since(started) < in.report.Tolerance/2:
		return Starting // A check keeps its result until it next runs, so it passed for the run before.
	case in.report.Tolerance > 0:
		return Failing
	}
	return Unreported
}

// unfinishedPoststart names a task that may yet fail a first start. As in a
// deployment, it must have succeeded or have run for min_healthy_time.
func (r *Runner) unfinishedPoststart(environment string, spec *api.TaskGroup, in *instance) string {
	for _, task := range spec.Tasks {
		state := deref(in.TaskStates[task.Name])
		if in.served != nil || lasts(task) || task.Lifecycle.Hook != api.TaskLifecycleHookPoststart || state.State == taskDead {
			continue
		}
		// The node's clock says when the task began, but not earlier than its allocation ran.
		began := duration.Later(state.StartedAt, in.RunningSince)
		if !runs(state) || r.before(began.Add(minHealthyTime(spec)), environment) {
			return task.Name
		}
	}
	return ""
}

// running reports whether every task that should keep running does, and when
// the last of them began.
func (in *instance) running(spec *api.TaskGroup) (bool, time.Time) {
	var started time.Time
	for _, task := range spec.Tasks {
		state := deref(in.TaskStates[task.Name])
		switch {
		case !lasts(task):
		case !runs(state):
			return false, started
		case state.StartedAt.After(started):
			started = state.StartedAt
		}
	}
	return true, started
}

// restarting reports whether a task that should keep running is between two runs.
func (in *instance) restarting(spec *api.TaskGroup) bool {
	return slices.ContainsFunc(spec.Tasks, func(task *api.Task) bool {
		last := lastEvent(deref(in.TaskStates[task.Name])).Type
		return lasts(task) && (last == api.TaskRestarting || last == api.TaskRestartSignal && !runs(*in.TaskStates[task.Name]))
	})
}

// untroubled reports whether the allocation is on its first try.
func (in *instance) untroubled() bool {
	return in.ClientStatus == api.AllocClientStatusPending && in.Restarts() == 0
}

func (in *instance) explain(tasks []failure.Task) {
	in.reason = fmt.Sprintf("starting group %q", in.TaskGroup)
	for _, task := range tasks {
		if reason, pulling := task.Waiting(); reason != "" && !in.pulling {
			in.reason, in.pulling = reason, pulling
		}
	}
}

func (in *instance) node() string { return cmp.Or(in.NodeName, in.NodeID) }
