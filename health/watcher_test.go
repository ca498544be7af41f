package health

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestMain(m *testing.M) { teststack.Main(m) }

// fixture registers a service in a real Consul step by step, as Nomad would.
// It uses a node of its own, or Nomad would remove what it does not know.
type fixture struct {
	*Watcher
	t      *testing.T
	server *consul.Client
	proxy  *teststack.FaultProxy
	target Target
	woken  chan struct{}
}

func newFixture(t *testing.T, checks ...nomad.ServiceCheck) *fixture {
	t.Parallel()
	stack := teststack.Shared(t)
	f := &fixture{t: t, server: stack.Consul(), proxy: teststack.Proxy(t, stack.ConsulAddr), woken: make(chan struct{}, 1)}
	f.target = Target{
		Key: "e", AllocID: (rand.Text() + rand.Text())[:uuidLength], ConsulNode: rand.Text(),
		Services: []*nomad.Service{{Name: "web", PortLabel: "http", Checks: checks}},
	}
	var err error
	f.Watcher, err = New(Options{Consul: &consul.Config{Address: f.proxy.URL}, Logger: slog.New(slog.DiscardHandler)})
	f.must(err)
	t.Cleanup(f.Watch("e", func() {
		select {
		case f.woken <- struct{}{}:
		default:
		}
	}))
	var running sync.WaitGroup
	running.Go(func() { f.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) serviceID() string { return servicePrefix + f.target.AllocID + "-group-g-web-http" }

// write goes round the client's types, which have fields that older Consuls refuse.
func (f *fixture) write(kind string, fields map[string]any) {
	body := map[string]any{"Datacenter": f.target.ConsulDatacenter, "Node": f.target.ConsulNode, "Address": "127.0.0.1", kind: fields}
	_, err := f.server.Raw().Write("/v1/catalog/register", body, nil, nil)
	f.must(err)
}

func (f *fixture) register() {
	f.write("Service", map[string]any{"ID": f.serviceID(), "Service": "web", "Address": "127.0.0.9", "Port": 80})
}

func (f *fixture) check(name, status string) {
	f.write("Check", map[string]any{"CheckID": name, "Name": name, "ServiceID": f.serviceID(), "Status": status})
}

// await looks again only when woken. The text is "healthy", or part of a
// reason or an error.
func (f *fixture) await(text string) Report {
	f.t.Helper()
	deadline := time.After(teststack.Patience)
	for {
		report, err := f.Check(f.t.Context(), f.target)
		if report.Healthy && text == "healthy" || strings.Contains(fmt.Sprint(report.Reason, err), text) {
			return report
		}
		select {
		case <-f.woken:
		case <-deadline:
			f.t.Fatalf("never saw %q; last: %+v, %v", text, report, err)
		}
	}
}

func TestAServiceListedBeforeItsChecksIsNotHealthy(t *testing.T) {
	f := newFixture(t, nomad.ServiceCheck{Name: "one"}, nomad.ServiceCheck{Name: "two"})
	f.register()
	f.await("0 of 2 checks")
	f.check("one", consul.HealthPassing)
	f.await("1 of 2 checks")
	f.check("two", consul.HealthPassing)
	if address, _ := f.await("healthy").Address("http"); address.Host != "127.0.0.9" || address.Port != 80 || address.Name != "web" {
		t.Errorf("address = %+v", address)
	}
}

func TestAServiceWithoutChecksIsHealthyOnceRegistered(t *testing.T) {
	f := newFixture(t)
	f.await("0 of 1 services")
	f.register()
	f.await("healthy")
}

func TestACheckWithoutOutputStillExplainsItself(t *testing.T) {
	f := newFixture(t, nomad.ServiceCheck{Name: "http"})
	f.register()
	f.check("http", consul.HealthCritical)
	f.await(`check "http" is critical (no output: it has not run yet, or the service did not answer)`)
}

func TestOnUpdateExcusesACheck(t *testing.T) {
	f := newFixture(t, nomad.ServiceCheck{Name: "ready", OnUpdate: "ignore"}, nomad.ServiceCheck{Name: "load", OnUpdate: "ignore_warnings"})
	f.register()
	f.check("ready", consul.HealthCritical)
	f.check("load", consul.HealthWarning)
	f.await("healthy")
	f.check("load", consul.HealthCritical)
	f.await(`"load" is critical`)
}

func TestServicesThatConsulForgotInAnOutageAreNotCalledUnhealthy(t *testing.T) {
	f := newFixture(t, nomad.ServiceCheck{Name: "http"})
	f.register()
	f.check("http", consul.HealthPassing)
	f.await("healthy")
	f.proxy.Down()
	f.await("no contact with Consul")
	_, err := f.server.Catalog().Deregister(&consul.CatalogDeregistration{Node: f.target.ConsulNode}, nil)
	f.must(err)
	f.proxy.Up()
	f.await(errResyncing.Error())
	f.register()
	f.check("http", consul.HealthPassing)
	f.await("healthy")
}

type indexWriter struct {
	http.ResponseWriter
	index uint64
}

func (w indexWriter) WriteHeader(status int) {
	w.Header().Set("X-Consul-Index", strconv.FormatUint(w.index, 10))
	w.ResponseWriter.WriteHeader(status)
}

func TestAMisbehavingIndexCausesNoMissAndNoFlood(t *testing.T) {
	for name, index := range map[string]func(reply uint64) uint64{
		"backwards":     func(reply uint64) uint64 { return 1_000_000 - reply },
		"ever changing": func(reply uint64) uint64 { return reply },
		"zero":          func(uint64) uint64 { return 0 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, nomad.ServiceCheck{Name: "http"})
			f.register()
			var replies atomic.Uint64
			began := time.Now()
			f.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasPrefix(r.URL.Path, "/v1/health/") {
					r.URL.RawQuery = "" // Consul answers at once, as it would to an index that is not its own.
					w = indexWriter{w, index(replies.Add(1))}
				}
				next.ServeHTTP(w, r)
			})
			f.check("http", consul.HealthPassing)
			f.await("healthy")
			teststack.Eventually(t, "many replies", func() bool { return replies.Load() > 2*queryBurst })
			f.check("http", consul.HealthCritical)
			f.await("critical")

			// Beside the burst, each change that any test makes may earn a query.
			const changes = 40
			if got, allowed := replies.Load(), queryBurst+changes+fruitlessRate*time.Since(began).Seconds(); float64(got) > allowed {
				t.Errorf("%d queries, want at most %.0f", got, allowed)
			}
		})
	}
}
