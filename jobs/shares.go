package jobs

import (
	"cmp"

	"github.com/hashicorp/nomad/api"
)

// What Nomad assumes where a job is silent.
const (
	assumedCPU      = 100
	assumedMemoryMB = 300
	assumedDiskMB   = 300
	assumedProxyCPU = 250
	assumedProxyMB  = 128
)

// taskShare is the CPU and memory of some tasks that run at the same time.
type taskShare struct{ cpu, memoryMB int }

// add counts a task. Its secrets folder is a file system in memory, which
// Nomad adds to the task's memory if the job gives it a size.
func (s *taskShare) add(r api.Resources) {
	if deref(r.Cores) == 0 {
		s.cpu += cmp.Or(deref(r.CPU), assumedCPU)
	}
	s.memoryMB += cmp.Or(deref(r.MemoryMB), assumedMemoryMB) + deref(r.SecretsMB)
}

// taskShares counts a group's tasks as Nomad's scheduler does: those that run
// before, with and after the main tasks take turns in one share, and sidecars
// that start first come on top. So does the CPU of reserved cores, which a task
// keeps for as long as its allocation lasts.
type taskShares struct {
	sidecars, before, main, after taskShare
	coresCPU                      int
}

func (s *taskShares) of(life *api.TaskLifecycle) *taskShare {
	switch {
	case life == nil:
	case life.Hook == api.TaskLifecycleHookPrestart && life.Sidecar:
		return &s.sidecars
	case life.Hook == api.TaskLifecycleHookPrestart:
		return &s.before
	case life.Hook == api.TaskLifecycleHookPoststop:
		return &s.after
	}
	return &s.main
}

func (s *taskShares) total() (cpu, memoryMB int) {
	return s.coresCPU + s.sidecars.cpu + max(s.before.cpu, s.main.cpu, s.after.cpu),
		s.sidecars.memoryMB + max(s.before.memoryMB, s.main.memoryMB, s.after.memoryMB)
}

func (d *Demand) addAmounts(group *api.TaskGroup) {
	var shares taskShares
	for _, task := range group.Tasks {
		if task != nil {
			shares.of(task.Lifecycle).add(deref(task.Resources))
			d.Cores += deref(deref(task.Resources).Cores)
		}
	}
	for _, service := range group.Services {
		switch connect := deref(deref(service).Connect); {
		case connect.SidecarService != nil:
			shares.sidecars.add(proxyResources(connect))
		case connect.Gateway != nil:
			shares.main.add(proxyResources(connect))
		}
	}
	d.CPU, d.MemoryMB = shares.total()
}

// proxyResources gives the size of the task that Nomad adds for Connect. A
// sidecar_task block is filled in like any task, so whatever it leaves out gets
// a task's default and not a proxy's.
func proxyResources(connect api.ConsulConnect) api.Resources {
	if connect.SidecarTask == nil {
		return api.Resources{CPU: new(assumedProxyCPU), MemoryMB: new(assumedProxyMB)}
	}
	return deref(connect.SidecarTask.Resources)
}
