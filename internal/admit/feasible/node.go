// Package feasible says on which nodes a group may run, by the rules of Nomad's
// scheduler, so that admission can count room without asking Nomad.
package feasible

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/jobs"
)

// Mismatch says why the group may not run on the node however empty it is, or
// returns "" if it may. Nomad stays the judge, so whatever cannot be decided
// here counts as a match. The words do not name the node, so that equal
// answers can be counted.
func Mismatch(d jobs.Demand, node *api.Node) string {
	for _, check := range []func(jobs.Demand, *api.Node) string{
		placeMismatch, driverMismatch, constraintMismatch, volumeMismatch, deviceMismatch,
	} {
		if why := check(d, node); why != "" {
			return why
		}
	}
	return Closed(node)
}

// Closed says why a node takes no work, or returns "".
func Closed(node *api.Node) string {
	switch {
	case node.Status != api.NodeStatusReady:
		return "node is " + cmp.Or(node.Status, "not ready")
	case node.Drain || node.DrainStrategy != nil:
		return "node is draining"
	case node.SchedulingEligibility == api.NodeSchedulingIneligible:
		return "node is ineligible"
	}
	return ""
}

func placeMismatch(d jobs.Demand, node *api.Node) string {
	inDatacenter := func(pattern string) bool { return wildcardMatch(pattern, node.Datacenter) }
	if len(d.Datacenters) > 0 && !slices.ContainsFunc(d.Datacenters, inDatacenter) {
		return "not in datacenter " + strings.Join(d.Datacenters, " or ")
	}
	// A job that names no pool gets its namespace's default, which is nearly
	// always the pool "default".
	pool := cmp.Or(d.NodePool, api.NodePoolDefault)
	if pool != api.NodePoolAll && pool != cmp.Or(node.NodePool, api.NodePoolDefault) {
		return "not in node pool " + pool
	}
	return ""
}

// wildcardMatch matches text against a pattern in which * stands for anything.
func wildcardMatch(pattern, text string) bool {
	head, tail, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, head)
	for ok && strings.Contains(tail, "*") {
		head, tail, _ = strings.Cut(tail, "*")
		_, text, ok = strings.Cut(text, head)
	}
	return ok && strings.HasSuffix(text, tail)
}

func driverMismatch(d jobs.Demand, node *api.Node) string {
	for _, name := range d.Drivers {
		info := node.Drivers[name]
		enabled, _ := strconv.ParseBool(node.Attributes["driver."+name])
		switch {
		case info == nil && enabled:
		case info == nil || !info.Detected:
			return fmt.Sprintf("missing driver %q", name)
		case !info.Healthy:
			return fmt.Sprintf("driver %q is unhealthy", name)
		}
	}
	return ""
}

func volumeMismatch(d jobs.Demand, node *api.Node) string {
	for _, source := range slices.Sorted(maps.Keys(d.HostVolumes)) {
		if ref, ok := volumeref.Parse(source); ok {
			if ref.Node != "" && ref.Node != node.ID {
				return fmt.Sprintf("not the node of volume %q", ref.Stage)
			}
			continue
		}
		volume := node.HostVolumes[source]
		if volume == nil {
			return fmt.Sprintf("missing host volume %q", source)
		}
		if volume.ReadOnly && d.HostVolumes[source] {
			return fmt.Sprintf("host volume %q is read-only", source)
		}
	}
	return ""
}

func deviceMismatch(d jobs.Demand, node *api.Node) string {
	var devices []*api.NodeDeviceResource
	if node.NodeResources != nil {
		devices = node.NodeResources.Devices
	}
	for _, name := range slices.Sorted(maps.Keys(d.Devices)) {
		answers := func(have *api.NodeDeviceResource) bool {
			return DeviceAnswers(have.Vendor+"/"+have.Type+"/"+have.Name, name)
		}
		if !slices.ContainsFunc(devices, answers) {
			return fmt.Sprintf("missing device %q", name)
		}
	}
	return ""
}

// DeviceAnswers reports whether a node's device, given as vendor/type/model,
// is one that a job can ask for by the name.
func DeviceAnswers(device, name string) bool {
	vendor, rest, _ := strings.Cut(device, "/")
	kind, _, _ := strings.Cut(rest, "/")
	return name == device || name == kind || name == vendor+"/"+kind
}
