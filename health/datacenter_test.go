package health

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// elsewhere returns a fixture for another allocation, in another datacenter,
// which the same watcher is asked about.
func (f *fixture) elsewhere(datacenter string) *fixture {
	other := *f
	other.target.ConsulDatacenter, other.target.AllocID = datacenter, strings.ToLower(f.target.AllocID)
	return &other
}

func (f *fixture) pass() {
	f.register()
	f.check("http", consul.HealthPassing)
}

func TestEachDatacenterIsFollowedAndLostByItself(t *testing.T) {
	near := newFixture(t, nomad.ServiceCheck{Name: "http"})
	node, err := teststack.Shared(t).AddClient(t.Context(), devstack.ClientOptions{ConsulDatacenter: "far"})
	near.must(err)
	teststack.Eventually(t, "the datacenters are joined", func() bool {
		_, _, err := near.server.Catalog().Nodes(&consul.QueryOptions{Datacenter: "far"})
		return err == nil
	})
	far := near.elsewhere("far")
	near.pass()
	far.pass()
	near.await("healthy")
	if address, _ := far.await("healthy").Address("http"); address.Host != "127.0.0.9" {
		t.Errorf("address = %+v", address)
	}

	forgetful := *far
	forgetful.target.ConsulDatacenter = ""
	if report, err := far.Check(t.Context(), forgetful.target); !report.Healthy || err != nil {
		t.Errorf("once its node no longer names the datacenter: %+v, %v", report, err)
	}
	far.check("http", consul.HealthCritical)
	far.await("is critical")
	far.pass()
	far.await("healthy")

	node.Consul.Kill()
	far.await(`no contact with Consul in datacenter "far"`)
	near.check("http", consul.HealthCritical)
	near.await("is critical")
	near.must(node.Consul.Start(t.Context()))
	far.await("healthy")
}

func TestTheFirstQuestionAboutADatacenterIsAnswered(t *testing.T) {
	f := newFixture(t, nomad.ServiceCheck{Name: "http"}).elsewhere("dc1")
	f.pass()
	// Check waits for a time that counts from here, and Consul may be slow.
	f.mu.Lock()
	f.subjectFor(f.target).datacenter.added = time.Now().Add(teststack.Patience)
	f.mu.Unlock()
	if report, err := f.Check(t.Context(), f.target); !report.Healthy || err != nil {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestADatacenterHasOneQueryWhileItIsNeeded(t *testing.T) {
	f := newFixture(t, nomad.ServiceCheck{Name: "http"})
	var mu sync.Mutex
	open := map[string]int{}
	count := func(datacenter string, change int) {
		mu.Lock()
		defer mu.Unlock()
		if open[datacenter] += change; open[datacenter] == 0 {
			delete(open, datacenter)
		}
	}
	// No query is answered, so each stays open until the watcher gives it up.
	f.proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		count(r.FormValue("dc"), 1)
		<-r.Context().Done()
		count(r.FormValue("dc"), -1)
	})
	want := map[string]int{}
	awaitQueries := func(what string) {
		teststack.Eventually(t, what, func() bool {
			mu.Lock()
			defer mu.Unlock()
			return maps.Equal(open, want)
		})
	}
	var asking sync.WaitGroup
	for name := range strings.SplitSeq("abcdefghijkl", "") {
		want[name] = 1
		for _, id := range []string{name + "1", name + "2"} {
			target := f.elsewhere(name).target
			target.AllocID = id
			asking.Go(func() {
				if report, err := f.Check(t.Context(), target); err == nil {
					t.Errorf("a silent datacenter gave the report %+v", report)
				}
			})
		}
	}
	asking.Wait()
	awaitQueries("one query for each datacenter")

	for _, id := range []string{"a1", "a2", "b1"} {
		f.Forget(f.target.Key, id)
	}
	delete(want, "a")
	awaitQueries("no query for the datacenter that has no allocation left")
}
