package workload

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// Task is a task that should be running, and where.
type Task struct {
	Stage, Group, Name string
	// Auxiliary is set for a task with a lifecycle, such as a sidecar.
	Auxiliary bool
	// Allocation is empty while the task has none, as during a repair.
	Allocation, Namespace string
}

// Running lists a ledger's tasks by stage, without those that have ended for good. Of a group with
// several allocations it gives the first that runs. Those come only from the ledger's own jobs.
func (r *Runner) Running(l *Ledger) ([]Task, error) {
	var tasks []Task
	for _, stage := range slices.Sorted(maps.Keys(l.Stages)) {
		entry, job := l.find(stage)
		if job == nil || job.Retired {
			continue
		}
		snapshot, err := r.jobs.Known(job.ID)
		if err != nil {
			return nil, err
		}
		for _, group := range entry.Groups {
			alloc := firstLive(snapshot.Allocations, *group.Name)
			if alloc != nil || !jobs.IsBatch(job.Frame) && (group.Count == nil || *group.Count > 0) {
				tasks = append(tasks, runningIn(stage, group, alloc)...)
			}
		}
	}
	return tasks, nil
}

// firstLive takes a pending allocation if none runs: a request can be claimed before Nomad has heard that its tasks run.
func firstLive(all []*jobs.Allocation, group string) *jobs.Allocation {
	live := slices.DeleteFunc(slices.Clone(all), func(a *jobs.Allocation) bool {
		return a.TaskGroup != group || !a.Wanted() || a.Exited() || isDisconnected(a)
	})
	if len(live) == 0 {
		return nil
	}
	return slices.MinFunc(live, func(a, b *jobs.Allocation) int {
		// The two statuses that are left are pending and running.
		return cmp.Or(cmp.Compare(b.ClientStatus, a.ClientStatus), cmp.Compare(a.Name, b.Name), cmp.Compare(b.CreateIndex, a.CreateIndex))
	})
}

func runningIn(stage string, group *api.TaskGroup, alloc *jobs.Allocation) (tasks []Task) {
	for _, spec := range group.Tasks {
		task := Task{Stage: stage, Group: *group.Name, Name: spec.Name, Auxiliary: spec.Lifecycle != nil && spec.Lifecycle.Hook != ""}
		if alloc != nil {
			if state := alloc.TaskStates[spec.Name]; state != nil && state.State == taskDead {
				continue
			}
			task.Allocation, task.Namespace = alloc.ID, alloc.Namespace
		}
		tasks = append(tasks, task)
	}
	return tasks
}
