package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Nomad's defaults for a group's update block.
const (
	defaultMinHealthyTime  = 10 * time.Second
	defaultHealthyDeadline = 5 * time.Minute
)

func minHealthyTime(spec *api.TaskGroup) time.Duration {
	return *cmp.Or(deref(spec.Update).MinHealthyTime, new(defaultMinHealthyTime))
}

func healthyDeadline(spec *api.TaskGroup) time.Duration {
	return cmp.Or(deref(deref(spec.Update).HealthyDeadline), defaultHealthyDeadline)
}

// HealthyDeadline is the longest that a deployment would give an allocation of
// the stage to become healthy.
func (l *Ledger) HealthyDeadline(stage string) (longest time.Duration) {
	for _, spec := range deref(l.Stages[stage]).Groups {
		longest = max(longest, healthyDeadline(spec))
	}
	return longest
}

// lasts reports whether a task of a service job is meant to keep running.
func lasts(task *api.Task) bool {
	return task.Lifecycle.Empty() || task.Lifecycle.Sidecar && task.Lifecycle.Hook != api.TaskLifecycleHookPoststop
}

// taskNamed returns an empty task for one that Nomad has added, such as a sidecar proxy.
func taskNamed(spec *api.TaskGroup, name string) *api.Task {
	if i := slices.IndexFunc(spec.Tasks, func(task *api.Task) bool { return task.Name == name }); i >= 0 {
		return spec.Tasks[i]
	}
	return &api.Task{Name: name}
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

func mayReschedule(policy *api.ReschedulePolicy) bool {
	return policy == nil || deref(policy.Attempts) > 0 || policy.Unlimited == nil && policy.Attempts == nil || deref(policy.Unlimited)
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// UsesConsul reports whether a stage has a service in Consul.
func (l *Ledger) UsesConsul() bool {
	for _, entry := range l.Stages {
		for _, spec := range entry.Groups {
			if slices.ContainsFunc(lastingServices(spec), func(s *api.Service) bool { return s.Provider != "nomad" }) {
				return true
			}
		}
	}
	return false
}
