package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	nomad "github.com/hashicorp/nomad/api"
)

// probeJob is only ever parsed and planned, never registered.
const probeJob = "doctor-of-usher"

type nomadExam struct {
	client    *nomad.Client
	namespace string
	query     *nomad.QueryOptions
	write     *nomad.WriteOptions
}

func examineNomad(ctx context.Context, config *nomad.Config) []Finding {
	config = cmp.Or(config, nomad.DefaultConfig())
	client, err := nomad.NewClient(config)
	if err != nil {
		return []Finding{found(Fail, "nomad", "%v", err).advise("Correct the NOMAD_* variables.")}
	}
	defer client.Close()
	exam := nomadExam{client: client, namespace: config.Namespace}
	if exam.namespace == "" || exam.namespace == nomad.AllNamespacesNamespace {
		exam.namespace = nomad.DefaultNamespace
	}
	exam.query = (&nomad.QueryOptions{Namespace: exam.namespace}).WithContext(ctx)
	exam.write = (&nomad.WriteOptions{Namespace: exam.namespace}).WithContext(ctx)

	var leader string
	if _, err := client.Raw().Query("/v1/status/leader", &leader, exam.query); err != nil || leader == "" {
		return []Finding{found(Fail, "nomad", "does not answer: %v", cmp.Or(err, errors.New("it has no leader"))).
			advise("Start Nomad, or correct NOMAD_ADDR; for HTTPS, also set NOMAD_CACERT.")}
	}
	findings := []Finding{found(OK, "nomad", "answers, and has a leader at %s", leader), exam.rights()}
	if findings[1].Level == Fail {
		return findings
	}
	return slices.Concat(findings, []Finding{exam.events()}, exam.nodes())
}

// rights tries what Usher does, on a job that does not exist. Reading the
// token's policies instead would mean imitating how Nomad merges them.
func (e nomadExam) rights() Finding {
	const check = "nomad rights"
	var missing []string
	need := func(right string, err error) {
		if statusOf(err) == http.StatusForbidden {
			missing = append(missing, right)
		}
	}
	_, _, err := e.client.Jobs().List(e.query)
	need("list-jobs", err)
	_, _, err = e.client.Jobs().Info(probeJob, e.query)
	need("read-job", err)
	_, err = e.client.Raw().Write("/v1/jobs/parse", nomad.JobsParseRequest{JobHCL: `job "` + probeJob + `" {}`}, new(nomad.Job), e.write)
	need("parse-job", err)
	_, planErr := e.plan("raw_exec")
	need("submit-job", planErr)
	need("read-fs", e.readFiles())
	_, _, err = e.client.Nodes().List(e.query)
	need("node:read", err)

	switch {
	case len(missing) > 0:
		return found(Fail, check, "in namespace %q the token lacks %s", e.namespace, strings.Join(missing, ", ")).
			advise("Set NOMAD_TOKEN to a token with the policy in deploy/nomad-policy.hcl.")
	case e.namespaceMissing():
		return found(Fail, check, "there is no namespace %q", e.namespace).advise("Create it, or correct NOMAD_NAMESPACE.")
	}
	return found(OK, check, "may run jobs in namespace %q", e.namespace)
}

// readFiles can only tell if some task is running.
func (e nomadExam) readFiles() error {
	one := *e.query
	one.PerPage, one.Filter = 1, `ClientStatus == "running"`
	allocations, _, _ := e.client.Allocations().List(&one)
	if len(allocations) == 0 {
		return nil
	}
	_, _, err := e.client.AllocFS().List(&nomad.Allocation{ID: allocations[0].ID}, "alloc/logs", e.query)
	return err
}

func (e nomadExam) events() Finding {
	const check = "nomad events"
	stream, err := e.client.Raw().Response("/v1/event/stream?topic=Allocation&topic=Node", e.query)
	if err != nil {
		return found(Fail, check, "the event stream does not open: %v", err).
			advise("Leave enable_event_broker on in Nomad's servers, and let any proxy pass streams unbuffered.")
	}
	_ = stream.Close()
	return found(OK, check, "the event stream opens")
}

func (e nomadExam) namespaceMissing() bool {
	_, _, err := e.client.Namespaces().Info(e.namespace, e.query)
	return statusOf(err) == http.StatusNotFound
}

func (e nomadExam) nodes() []Finding {
	const check = "nomad clients"
	nodes, _, err := e.client.Nodes().List(e.query)
	if err != nil {
		return []Finding{found(Fail, check, "cannot list them: %v", err)}
	}
	ready, versions, drivers := 0, map[string]bool{}, map[string]bool{}
	for _, node := range nodes {
		if node.Status != nomad.NodeStatusReady || node.SchedulingEligibility != nomad.NodeSchedulingEligible {
			continue
		}
		ready++
		versions[node.Version] = true
		for name, driver := range node.Drivers {
			if driver.Healthy {
				drivers[name] = true
			}
		}
	}
	if ready == 0 {
		return []Finding{found(Warn, check, "none of %d is ready and eligible, so every request will wait", len(nodes)).
			advise("See `nomad node status`.")}
	}
	clients := found(OK, check, "%d of %d ready, on Nomad %s", ready, len(nodes), joined(versions))
	if len(drivers) == 0 {
		return []Finding{clients, found(Fail, "nomad drivers", "no client has a healthy task driver").advise("See `nomad node status -verbose`.")}
	}
	return []Finding{clients, found(OK, "nomad drivers", "%s", joined(drivers)), e.consulServices(slices.Sorted(maps.Keys(drivers))[0])}
}

// consulServices asks the scheduler, because which Consul is new enough
// depends on the version of Nomad, which adds the constraint itself.
func (e nomadExam) consulServices(driver string) Finding {
	const check = "consul services"
	plan, err := e.plan(driver)
	if err != nil {
		return found(Warn, check, "Nomad would not plan a trial job: %v", err)
	}
	for _, metric := range plan.FailedTGAllocs {
		for constraint := range metric.ConstraintFiltered {
			if strings.Contains(constraint, "consul") && metric.NodesFiltered >= metric.NodesEvaluated {
				return found(Warn, check, "a job with a Consul service is never placed: Nomad demands %s, and no client meets that", constraint).
					advise(`Run a Consul agent of such a version beside each client, or give services provider = "nomad".`)
			}
		}
	}
	return found(OK, check, "Nomad can place jobs that have them")
}

func (e nomadExam) plan(driver string) (*nomad.JobPlanResponse, error) {
	task := nomad.NewTask("task", driver).Require(&nomad.Resources{CPU: new(1), MemoryMB: new(10)})
	group := nomad.NewTaskGroup("group", 1).AddTask(task)
	group.Services = []*nomad.Service{{Name: probeJob, Provider: nomad.ServiceProviderConsul}}
	job := &nomad.Job{
		ID: new(probeJob), Namespace: &e.namespace, Datacenters: []string{"*"}, NodePool: new(nomad.NodePoolAll),
		TaskGroups: []*nomad.TaskGroup{group},
	}
	plan, _, err := e.client.Jobs().Plan(job, false, e.write)
	return plan, err
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[nomad.UnexpectedResponseError](err); ok {
		return answer.StatusCode()
	}
	return 0
}

func joined(set map[string]bool) string {
	return strings.Join(slices.Sorted(maps.Keys(set)), ", ")
}
