package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
)

const (
	taskRunning = "running"
	taskDead    = "dead"
	// An exit this soon after a signal is put down to it.
	signalWindow = 30 * time.Second
	// killedCode is how a task exits on SIGKILL.
	killedCode = 137
)

func lastEvent(state api.TaskState) api.TaskEvent {
	if len(state.Events) == 0 {
		return api.TaskEvent{}
	}
	return *state.Events[len(state.Events)-1]
}

// lastExit gives the index of the event of a task's latest exit, or -1.
func lastExit(state api.TaskState) int {
	for i, event := range slices.Backward(state.Events) {
		if event.Type == api.TaskTerminated {
			return i
		}
	}
	return -1
}

// runs does not go by the state alone, which trails the events.
func runs(state api.TaskState) bool {
	return state.State == taskRunning && lastEvent(state).Type != api.TaskTerminated
}

// evidence is the allocation as package failure judges it.
func (in *instance) evidence(spec *api.TaskGroup, batch bool) failure.Allocation {
	evidence := failure.Allocation{
		Group: in.TaskGroup, Node: in.node(),
		DesiredStatus: in.DesiredStatus, ClientStatus: in.ClientStatus, Description: in.ClientDescription,
	}
	for _, name := range slices.Sorted(maps.Keys(in.TaskStates)) {
		state, declared := in.TaskStates[name], taskNamed(spec, name)
		task := failure.Task{Name: name, Batch: batch, Running: state.State == taskRunning, Failed: state.Failed}
		// A helper's failure is not the allocation's while the tasks that serve go on.
		if spec.RestartPolicy != nil || declared.RestartPolicy != nil || in.served != nil && !lasts(declared) {
			task.Patience = healthyDeadline(spec)
		}
		for _, event := range state.Events {
			delay, _ := strconv.ParseInt(event.Details["start_delay"], 10, 64)
			task.Events = append(task.Events, failure.TaskEvent{
				Type: event.Type, Message: messageOf(event), Time: time.Unix(0, event.Time),
				FailsTask: event.FailsTask, Delay: time.Duration(cmp.Or(event.StartDelay, delay)), Image: event.Details["image"],
			})
		}
		evidence.Tasks = append(evidence.Tasks, task)
	}
	return evidence
}

func messageOf(event *api.TaskEvent) string { return cmp.Or(event.DisplayMessage, event.Message) }

// findSetback returns a task's exit or failed start that nobody asked for, if
// there has been one since the allocation was last healthy.
func (in *instance) findSetback(spec *api.TaskGroup, batch bool) *failure.Failure {
	evidence := in.evidence(spec, batch)
	for _, task := range evidence.Tasks {
		state := *in.TaskStates[task.Name]
		for i, event := range slices.Backward(state.Events) {
			finished := event.ExitCode == 0 && (batch || !lasts(taskNamed(spec, task.Name)))
			if event.Time <= deref(in.served).LastEvent || event.Type == api.TaskTerminated && (finished || askedFor(state.Events[:i+1])) {
				continue
			}
			if event.Type == api.TaskTerminated || event.Type == api.TaskDriverFailure {
				// It is described as it would be, had Nomad given up there.
				task.Running, task.Failed, task.Events, state.Events = false, true, task.Events[:i+1], state.Events[:i+1]
				f, _ := failure.OfAllocation(failure.Allocation{DesiredStatus: api.AllocDesiredStatusRun, Tasks: []failure.Task{task}})
				f.Detail += memoryRemark(spec, task.Name, &state)
				return f
			}
		}
	}
	return nil
}

// askedFor reports whether the exit that ends a history was the wish of an
// operator, or of a template, vault or identity block. A restart by check_restart is not.
func askedFor(events []*api.TaskEvent) bool {
	exit := events[len(events)-1]
	for _, event := range slices.Backward(events[:len(events)-1]) {
		switch event.Type {
		case api.TaskStarted, api.TaskTerminated:
			return false
		case api.TaskRestartSignal:
			return !strings.HasPrefix(messageOf(event), "healthcheck:")
		case api.TaskKilling:
			return true
		case api.TaskSignaling:
			return time.Duration(exit.Time-event.Time) < signalWindow
		}
	}
	return false
}

// memoryRemark goes after the news of a task's exit, if lack of memory may explain it.
func memoryRemark(spec *api.TaskGroup, task string, state *api.TaskState) string {
	exit := lastExit(deref(state))
	if exit < 0 {
		return ""
	}
	resources := cmp.Or(taskNamed(spec, task).Resources, &api.Resources{})
	limit := fmt.Sprintf("its %d MB", *cmp.Or(resources.MemoryMB, api.DefaultResources().MemoryMB))
	if most := deref(resources.MemoryMaxMB); most > 0 {
		limit += fmt.Sprintf(" (%d MB with memory_max)", most)
	}
	switch event := state.Events[exit]; {
	case event.Details["oom_killed"] == "true":
		return fmt.Sprintf("; it ran out of %s of memory, so raise resources.memory", limit)
	case event.ExitCode == killedCode && !askedFor(state.Events[:exit+1]):
		// Docker does not always know that the kernel was the killer.
		return fmt.Sprintf("; it was killed, most likely because it ran out of %s of memory", limit)
	}
	return ""
}
