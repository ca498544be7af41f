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
	"github.com/usherq/usher/stages"
)

// servicesOf gives a stage's addresses by port label. Where groups share a
// label, the first has it. Numbers are float64, as they will be once stored.
func servicesOf(job *Job, groups []group) map[string]any {
	services := map[string]any{}
	for _, g := range groups {
		chosen := slices.DeleteFunc(slices.Clone(g.instances), func(in *instance) bool { return in.state != stages.StageHealthy })
		if len(chosen) == 0 || startingUp(g) {
			chosen = g.instances
		}
		if len(chosen) == 0 {
			continue
		}
		for _, label := range labelsOf(g.spec, chosen[0]) {
			if _, taken := services[label]; !taken {
				services[label] = serviceOf(job, g, chosen, label)
			}
		}
	}
	return services
}

// startingUp reports whether the group's first allocations are still coming up
// together. Their addresses may be in use already, and must not shift with
// whichever is healthy first.
func startingUp(g group) bool {
	return !slices.ContainsFunc(g.instances, func(in *instance) bool {
		return in.CreateIndex != g.instances[0].CreateIndex || in.failure != nil || in.Restarts() > 0 ||
			in.state != stages.StageHealthy && in.report.Passed
	})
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

func serviceOf(job *Job, g group, chosen []*instance, label string) map[string]any {
	first := chosen[0].address(label)
	service := endpoint(first)
	service["name"] = cmp.Or(first.Name, declaredName(job, g.spec, label))
	if jobs.Count(g.spec) > 1 {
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
