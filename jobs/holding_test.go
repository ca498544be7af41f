package jobs

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestTheCPUOfReservedCoresIsHeldThroughEveryLifecycle(t *testing.T) {
	resources := &Allocated{TaskLifecycles: map[string]*api.TaskLifecycle{"setup": {Hook: api.TaskLifecycleHookPrestart}}}
	resources.Tasks = map[string]*api.AllocatedTaskResources{
		"setup": {Cpu: api.AllocatedCpuResources{CpuShares: 1995, ReservedCores: []uint16{1}}},
		"main":  {Cpu: api.AllocatedCpuResources{CpuShares: 500}},
	}
	if h := holdingOf(&Allocation{AllocatedResources: resources}); h.CPU != 2495 || h.Cores != 1 {
		t.Errorf("it holds %d MHz and %d cores, want 2495 and 1", h.CPU, h.Cores)
	}
}
