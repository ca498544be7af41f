package jobwarn

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const portWarning = "%s names the port %q, which group %q does not have, so the allocation will fail as it starts; " +
	"add port %[2]q {} to the group's network block%[4]s"

// checkPorts warns of port labels in a group's own services and their checks.
// Nomad refuses a wrong label in a task's service, but meets these only on the node.
func (in *inspection) checkPorts(group *api.TaskGroup, inGroup region) {
	labels := PortLabels(group)
	others := ""
	if len(labels) > 0 {
		others = ", or use one that it has: " + strings.Join(labels, ", ")
	}
	check := func(label, what string, at region) {
		_, notNumber := strconv.Atoi(label)
		// Nomad adds the ports of Connect itself, and expands ${…} on the node.
		given := strings.HasPrefix(label, "connect-") || strings.Contains(label, "${")
		if label != "" && notNumber != nil && !given && !slices.Contains(labels, label) {
			in.warn(at.line("port", "PortLabel"), portWarning, what, label, *group.Name, others)
		}
	}
	for i, service := range group.Services {
		if service == nil {
			continue
		}
		inService := inGroup.nth("service", "Services", i, len(group.Services))
		check(service.PortLabel, "the service", inService)
		for j, probe := range service.Checks {
			if probe.Type != "script" {
				check(probe.PortLabel, "the check", inService.nth("check", "Checks", j, len(service.Checks)))
			}
		}
	}
}

// PortLabels lists the ports in a group's network blocks, sorted.
func PortLabels(group *api.TaskGroup) []string {
	var labels []string
	for _, network := range group.Networks {
		if network == nil {
			continue
		}
		for _, port := range slices.Concat(network.DynamicPorts, network.ReservedPorts) {
			labels = append(labels, port.Label)
		}
	}
	slices.Sort(labels)
	return labels
}
