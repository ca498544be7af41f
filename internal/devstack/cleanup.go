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

// stopJobs does its best and no more: whatever is left, the keepers kill.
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
		return allocation.ClientStatus == nomad.AllocClientStatusRunning
	}
	for {
		allocations, _, err := s.nomad.Allocations().List(everywhere)
		if err != nil || !slices.ContainsFunc(allocations, running) {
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
