package workload

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/health"
	"github.com/usherq/usher/jobs"
)

// servicesOf gives a stage's addresses by port label. Where groups share a
// label, the first has it. Numbers are float64, as they will be once stored.
//
// The stages that use an address are restarted when it changes, so an instance
// stays listed through a failed check, or a restart that was asked for.
func servicesOf(job *Job, groups []group) map[string]any {
	services := map[string]any{}
	for _, g := range groups {
		chosen := keep(g.instances, func(in *instance) bool {
			return in.condition == Healthy || in.served != nil && in.failure == nil && in.setback == nil
		})
		if len(chosen) == 0 && len(g.absent) > 0 {
			chosen = g.absent
		}
		if len(chosen) == 0 || startingUp(g) {
			chosen = g.instances
		}
		// Beyond the count, they are one that has reconnected and its stand-in.
		addServices(services, job, g, chosen[:min(len(chosen), jobs.Count(g.spec))])
	}
	return services
}

// trafficOf is servicesOf for the instances, of any version, that should get
// calls at this moment. It leaves out a label that has none.
func trafficOf(job *Job, groups []group) map[string]any {
	services := map[string]any{}
	for _, g := range groups {
		// Where none is healthy, a call is better tried than held up by a check that may lag.
		for _, wanted := range []func(*instance) bool{(*instance).vouchedFor, (*instance).mayServe} {
			if chosen := keep(g.live(), wanted); len(chosen) > 0 {
				addServices(services, job, g, chosen)
				break
			}
		}
	}
	return services
}

func keep(all []*instance, wanted func(*instance) bool) []*instance {
	return slices.DeleteFunc(slices.Clone(all), func(in *instance) bool { return !wanted(in) })
}

// vouchedFor reports whether the last word on the instance was that it is healthy.
func (in *instance) vouchedFor() bool { return in.condition == Healthy || in.condition == Unreported }

// serves is also true of one that only Nomad is known to be unable to reach.
func (in *instance) serves() bool {
	return in.vouchedFor() || in.condition == Disconnected && in.served != nil
}

func (in *instance) mayServe() bool { return in.served != nil && in.condition != Restarting }

// startingUp reports whether the group's first allocations are still coming up
// together. Their addresses may be in use already, and must not shift with
// whichever is healthy first.
func startingUp(g group) bool {
	return !slices.ContainsFunc(g.instances, func(in *instance) bool {
		return in.CreateIndex != g.instances[0].CreateIndex || in.failure != nil || in.setback != nil
	}) && len(g.absent) == 0
}

// endpoints lists the addresses that are the allocation's own at this moment.
func (in *instance) endpoints(spec *api.TaskGroup) []string {
	var endpoints []string
	for _, port := range in.Ports() {
		endpoints = append(endpoints, hostPort(port.HostIP, port.Value))
	}
	for _, label := range labelsOf(spec, in) {
		address, registered := in.report.Address(label)
		// A container that restarts gives up its address, which a stranger may then get.
		if !registered && in.proven(spec) && in.condition != Restarting {
			address, registered = in.served.Addresses[label]
		}
		if endpoint := hostPort(address.Host, address.Port); registered && !slices.Contains(endpoints, endpoint) {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

func labelsOf(spec *api.TaskGroup, in *instance) []string {
	var labels []string
	for _, port := range in.Ports() {
		labels = append(labels, port.Label)
	}
	for _, service := range lastingServices(spec) {
		if _, numeric := strconv.Atoi(service.PortLabel); numeric == nil {
			labels = append(labels, service.PortLabel)
		}
	}
	return labels
}

func addServices(services map[string]any, job *Job, g group, chosen []*instance) {
	for _, in := range chosen {
		for _, label := range labelsOf(g.spec, in) {
			if _, taken := services[label]; !taken {
				offering := keep(chosen, func(other *instance) bool { return slices.Contains(labelsOf(g.spec, other), label) })
				services[label] = serviceOf(job, g, offering, label)
			}
		}
	}
}

func serviceOf(job *Job, g group, chosen []*instance, label string) map[string]any {
	first := chosen[0].address(label)
	service := endpoint(first)
	service["name"] = cmp.Or(first.Name, declaredName(job, g.spec, label))
	if jobs.Count(g.spec) > 1 || len(chosen) > 1 {
		instances := make([]any, len(chosen))
		for i, in := range chosen {
			instances[i] = endpoint(in.address(label))
		}
		service["instances"] = instances
	}
	return service
}

// address prefers what the service registered, which may be the container's
// own address, to the port that the allocation was given.
func (in *instance) address(label string) health.Address {
	if address, ok := in.report.Address(label); ok {
		return address
	}
	if address, ok := deref(in.served).Addresses[label]; ok {
		return address
	}
	var address health.Address
	address.Port, _ = strconv.Atoi(label)
	for _, port := range in.Ports() {
		address.Host = port.HostIP
		if port.Label == label {
			address.Port = port.Value
			break
		}
	}
	return address
}

func endpoint(a health.Address) map[string]any {
	return map[string]any{"host": a.Host, "port": float64(a.Port), "address": hostPort(a.Host, a.Port)}
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// declaredName foretells the name under which Nomad will register the service
// on a port. It is empty for a port that has none.
func declaredName(job *Job, spec *api.TaskGroup, label string) string {
	owners := append([]*api.Task{{Services: spec.Services}}, spec.Tasks...)
	for _, task := range owners {
		for _, service := range task.Services {
			if service == nil || service.PortLabel != label {
				continue
			}
			// To Nomad, a group's own service belongs to a task named "group".
			group, owner := job.ID+"-"+*spec.Name, cmp.Or(task.Name, "group")
			return strings.NewReplacer(
				"${BASE}", group+"-"+owner, "${JOB}", job.ID, "${NOMAD_JOB_NAME}", job.ID, "${NOMAD_JOB_ID}", job.ID,
				"${TASKGROUP}", *spec.Name, "${NOMAD_GROUP_NAME}", *spec.Name, "${TASK}", owner, "${NOMAD_TASK_NAME}", task.Name,
			).Replace(cmp.Or(service.Name, strings.TrimSuffix(group+"-"+task.Name, "-")))
		}
	}
	return ""
}
