package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// standIn answers for Nomad and Consul at a scale that real tasks would not
// reach on a test machine: n environments, each with one healthy allocation.
// It throttles every seventh call.
func standIn(t testing.TB, n int) string {
	var allocs []api.AllocationListStub
	var listed []api.JobListStub
	var checks []consul.HealthCheck
	for i := range n {
		id, job := fmt.Sprintf("%036d", i), jobs.ID(fmt.Sprint("e", i), 1)
		listed = append(listed, api.JobListStub{ID: job})
		checks = append(checks, consul.HealthCheck{Node: "node", ServiceID: "_nomad-task-" + id + "-web-http", Status: "passing"})
		allocs = append(allocs, api.AllocationListStub{
			ID: id, JobID: job, TaskGroup: "g", DesiredStatus: "run", ClientStatus: "running",
			TaskStates: map[string]*api.TaskState{"main": {State: "running"}},
		})
	}
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, product := range []string{"Nomad", "Consul"} {
			w.Header().Set("X-"+product+"-Index", "1")
			w.Header().Set("X-"+product+"-LastContact", "0")
		}
		var reply any = []any{}
		switch path := r.URL.Path; {
		case path == "/v1/event/stream", r.URL.Query().Get("index") == "1":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case calls.Add(1)%7 == 0:
			w.WriteHeader(http.StatusTooManyRequests)
		case path == "/v1/jobs" && r.Method == http.MethodPut:
			reply = api.JobRegisterResponse{JobModifyIndex: 1}
		case path == "/v1/jobs":
			reply = listed
		case path == "/v1/allocations":
			reply = allocs
		case path == "/v1/health/state/any":
			reply = checks
		case path == "/v1/catalog/node/node":
			id := strings.Split(r.URL.Query().Get("filter"), `"`)[1][1:] + "-web-http"
			reply = consul.CatalogNode{Node: &consul.Node{}, Services: map[string]*consul.AgentService{id: {Service: "web"}}}
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestFiveHundredEnvironmentsShareAFewConnections(t *testing.T) {
	if nomad, consul := peakConnections(t, 500); nomad > 32 || consul > 32 {
		t.Errorf("%d connections to Nomad and %d to Consul, want at most 32 each", nomad, consul)
	}
}

func BenchmarkConnections(b *testing.B) {
	for _, environments := range []int{10, 2000} {
		nomad, consul := peakConnections(b, environments)
		b.ReportMetric(float64(nomad), fmt.Sprint("to-nomad-with-", environments))
		b.ReportMetric(float64(consul), fmt.Sprint("to-consul-with-", environments))
	}
	b.ReportMetric(0, "ns/op")
}

// peakConnections starts environments all at once, on the stand-in, and follows them until they are healthy.
func peakConnections(t testing.TB, environments int) (toNomad, toConsul int) {
	url := standIn(t, environments)
	nomadProxy, consulProxy := teststack.Proxy(t, url), teststack.Proxy(t, url)
	runner := startRunner(t, &api.Config{Address: nomadProxy.URL}, &consul.Config{Address: consulProxy.URL})
	w := workloadOf(t, jobWith(func(j *api.Job) {
		j.TaskGroups[0].Services = []*api.Service{{Name: "web", PortLabel: "http", Checks: []api.ServiceCheck{{}}}}
	}, "g"))

	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	var all errgroup.Group
	for i := range environments {
		all.Go(func() error {
			ledger := NewLedger(fmt.Sprint("e", i), "t")
			woken := make(chan struct{}, 100)
			defer runner.Watch(ledger.Environment, func() { woken <- struct{}{} })()
			if err := ledger.Put("a", w, nil); err != nil {
				return err
			}
			if err := runner.Sync(ctx, &ledger); err != nil {
				return fmt.Errorf("a 429 was not retried: %w", err)
			}
			for {
				seen, err := runner.Observe(ctx, &ledger, "a")
				if seen.State == stages.StageHealthy {
					return nil
				}
				select {
				case <-woken:
				case <-ctx.Done():
					return fmt.Errorf("%s is %+v: %w", ledger.Environment, seen, err)
				}
			}
		})
	}
	must(t, all.Wait())
	return nomadProxy.PeakConnections(), consulProxy.PeakConnections()
}
