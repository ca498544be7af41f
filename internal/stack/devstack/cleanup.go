package devstack

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// maxKillTimeout is the longest that a Nomad client lets a task take to exit.
const maxKillTimeout = 30 * time.Second

// stopJobs does its best and no more: whatever process is left, the keepers kill.
func (s *Stack) stopJobs(ctx context.Context) {
	everywhere := (&nomad.QueryOptions{Namespace: "*"}).WithContext(ctx)
	jobs, _, err := s.nomad.Jobs().List(everywhere)
	if err != nil {
		return
	}
	for _, job := range jobs {
		_, _, _ = s.nomad.Jobs().Deregister(job.ID, false, (&nomad.WriteOptions{Namespace: job.Namespace}).WithContext(ctx))
	}
	running := func(allocation *nomad.AllocationListStub) bool {
		// An allocation that is still starting may already have a container.
		return allocation.ClientStatus == nomad.AllocClientStatusRunning ||
			allocation.ClientStatus == nomad.AllocClientStatusPending && s.options.Docker
	}
	for {
		allocations, _, err := s.nomad.Allocations().List(everywhere)
		if err != nil || !slices.ContainsFunc(allocations, running) {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	if s.options.Docker {
		s.awaitContainersRemoved(ctx)
	}
}

// awaitContainersRemoved is needed because Nomad reports an allocation's end
// before it has removed its containers and network. Its garbage collection
// removes the allocation's folder only after those.
func (s *Stack) awaitContainersRemoved(ctx context.Context) {
	for ctx.Err() == nil {
		// Whatever this call returns, only the folders tell when the work is done.
		_ = s.nomad.Nodes().GC(s.NomadServer.NodeID, new(nomad.QueryOptions).WithContext(ctx))
		if folders, _ := os.ReadDir(s.allocDir(s.NomadServer)); len(folders) == 0 {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// unmountBelow undoes the tmpfs that Nomad, run as root, mounts for each task's secrets.
func unmountBelow(dir string) {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], dir+"/") {
			_ = syscall.Unmount(fields[1], 0)
		}
	}
}
