package jobwarn

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const driverWarning = "no node has the driver %q, so requests will wait and then fail; " +
	"enable it on a node, or use one that the nodes have: %s"

// checkDriver counts a driver that is unhealthy, or on a node that is down: that
// may pass, and is not the job file's fault.
func (in *inspection) checkDriver(task *api.Task, inTask region) {
	if len(in.Nodes) == 0 || task.Driver == "" {
		return
	}
	detected := map[string]bool{}
	for _, node := range in.Nodes {
		for name, driver := range node.Drivers {
			if driver != nil && driver.Detected {
				detected[name] = true
			}
		}
	}
	if !detected[task.Driver] {
		others := cmp.Or(strings.Join(slices.Sorted(maps.Keys(detected)), ", "), "none")
		in.warn(inTask.line("driver", "Driver"), driverWarning, task.Driver, others)
	}
}
