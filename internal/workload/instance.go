package workload

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/health"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

const (
	// Without a check, only time tells a task that works from one that exits
	// at once. One that began long ago has shown that already.
	proving  = time.Second
	provenBy = 5 * time.Second
)

// instance is an allocation with Usher's judgement of it.
type instance struct {
	*jobs.Allocation
	state   stages.State
	reason  string
	pulling bool
	failure *failure.Failure
	task    string // whose logs explain the failure
	report  health.Report
	unknown error // why its health could not be told
}

func (r *Runner) examine(ctx context.Context, environment string, job *Job, spec *api.TaskGroup, alloc *jobs.Allocation) *instance {
	in := &instance{Allocation: alloc, state: stages.StagePlaced}
	batch := jobs.IsBatch(job.Frame)
	evidence := evidenceOf(alloc, batch)
	in.failure, in.task = failure.OfAllocation(evidence)
	switch {
	case in.failure != nil:
	case batch && alloc.ClientStatus == api.AllocClientStatusComplete:
		in.state = stages.StageHealthy
	case batch && alloc.ClientStatus == api.AllocClientStatusRunning:
		in.state, in.reason = stages.StageRunning, "running to completion"
	case batch:
		in.explain(evidence.Tasks)
	case alloc.Exited():
		in.failure = failure.New(failure.CrashLoop, "every task of group %q has exited", alloc.TaskGroup)
	default:
		r.examineService(ctx, environment, spec, in)
		if in.state == stages.StagePlaced {
			in.explain(evidence.Tasks)
		}
	}
	return in
}

func (r *Runner) examineService(ctx context.Context, environment string, spec *api.TaskGroup, in *instance) {
	services := lastingServices(spec)
	in.report, in.unknown = r.health.Check(ctx, health.Target{
		Key: environment, AllocID: in.ID, Namespace: in.Namespace, Services: services,
		ConsulNode: deref(r.jobs.Node(in.NodeID)).Attributes["unique.consul.name"],
	})
	passing := in.report.Healthy && in.unknown == nil
	proof := provesLife(services)
	running, started := in.running(spec)
	switch {
	case !running && passing && proof && len(spec.Tasks) == 1 && in.untroubled():
		// The check's word can come well before Nomad's, and is as good.
		in.state = stages.StageHealthy
	case !running:
	case !passing:
		in.state, in.reason = stages.StageRunning, in.report.Reason
	case !proof && time.Since(started) < provenBy && r.before(in.RunningSince.Add(proving), environment):
		in.state, in.reason = stages.StageRunning, "making sure that its tasks keep running"
	default:
		in.state = stages.StageHealthy
	}
}

// running reports whether every task that should keep running does, and when
// the last of them began.
func (in *instance) running(spec *api.TaskGroup) (bool, time.Time) {
	var started time.Time
	for _, task := range spec.Tasks {
		state := deref(in.TaskStates[task.Name])
		switch {
		case !lasts(task):
		case state.State != "running" || len(state.Events) > 0 && state.Events[len(state.Events)-1].Type == api.TaskTerminated:
			return false, started
		case state.StartedAt.After(started):
			started = state.StartedAt
		}
	}
	return true, started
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

// lasts reports whether a task of a service job is meant to keep running.
func lasts(task *api.Task) bool {
	return task.Lifecycle.Empty() || task.Lifecycle.Sidecar && task.Lifecycle.Hook != api.TaskLifecycleHookPoststop
}

func lastingServices(spec *api.TaskGroup) []*api.Service {
	services := slices.Clone(spec.Services)
	for _, task := range spec.Tasks {
		if lasts(task) {
			services = append(services, task.Services...)
		}
	}
	return slices.DeleteFunc(services, func(s *api.Service) bool { return s == nil })
}

// provesLife reports whether some check can pass only if a task answers it.
func provesLife(services []*api.Service) bool {
	return slices.ContainsFunc(services, func(s *api.Service) bool {
		return slices.ContainsFunc(s.Checks, func(c api.ServiceCheck) bool {
			return cmp.Or(c.InitialStatus, "critical") == "critical" && cmp.Or(c.OnUpdate, s.OnUpdate) != api.OnUpdateIgnore
		})
	})
}

func evidenceOf(alloc *jobs.Allocation, batch bool) failure.Allocation {
	evidence := failure.Allocation{
		Group: alloc.TaskGroup, Node: cmp.Or(alloc.NodeName, alloc.NodeID),
		DesiredStatus: alloc.DesiredStatus, ClientStatus: alloc.ClientStatus, Description: alloc.ClientDescription,
	}
	for _, name := range slices.Sorted(maps.Keys(alloc.TaskStates)) {
		state := alloc.TaskStates[name]
		task := failure.Task{Name: name, Batch: batch, Running: state.State == "running", Failed: state.Failed}
		for _, event := range state.Events {
			delay, _ := strconv.ParseInt(event.Details["start_delay"], 10, 64)
			task.Events = append(task.Events, failure.TaskEvent{
				Type: event.Type, Message: cmp.Or(event.DisplayMessage, event.Message), Time: time.Unix(0, event.Time),
				FailsTask: event.FailsTask, Delay: time.Duration(cmp.Or(event.StartDelay, delay)), Image: event.Details["image"],
			})
		}
		evidence.Tasks = append(evidence.Tasks, task)
	}
	return evidence
}
