package jobs

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func holdingOfJob(c *Client, id string) (Holding, bool) {
	cluster, _ := c.Cluster()
	if i := slices.IndexFunc(cluster.Holdings, func(h Holding) bool { return h.JobID == id }); i >= 0 {
		return cluster.Holdings[i], true
	}
	return Holding{}, false
}

func awaitHolding(t *testing.T, c *Client, id string, want bool) {
	t.Helper()
	teststack.Eventually(t, fmt.Sprint("holding room: ", want), func() bool {
		_, held := holdingOfJob(c, id)
		return held == want
	})
}

func TestAnyonesPurgedJobGivesItsRoomBack(t *testing.T) {
	c, _ := behindProxy(t, time.Hour)
	run(t, c)
	var wakes atomic.Int64
	defer c.OnCapacity(func() { wakes.Add(1) })()
	job := idleJob(t)
	job.ID = new("foreign-" + *job.ID)
	_, err := c.Register(t.Context(), job, 0)
	must(t, err)
	awaitHolding(t, c, *job.ID, true)
	if h, _ := holdingOfJob(c, *job.ID); h.CPU != 21 || h.MemoryMB != 33 || len(h.Ports) != 1 || c.Node(h.NodeID) == nil {
		t.Errorf("holding = %+v", h)
	}
	must(t, c.Purge(t.Context(), "", *job.ID))
	awaitHolding(t, c, *job.ID, false)
	teststack.Eventually(t, "a wake-up for each change", func() bool { return wakes.Load() >= 2 })
}

func TestAStreamThatDiedInSilenceIsMadeUpFor(t *testing.T) {
	c, proxy := behindProxy(t, 200*time.Millisecond)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, "/v1/event/") {
			next.ServeHTTP(w, r)
			return
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	run(t, c)
	job := idleJob(t)
	_, err := c.Register(t.Context(), job, 0)
	must(t, err)
	awaitHolding(t, c, *job.ID, true)
	must(t, c.Purge(t.Context(), "", *job.ID))
	awaitHolding(t, c, *job.ID, false)
}

func TestAJobNotYetHeardOfIsNotTakenForStopped(t *testing.T) {
	c, _ := behindProxy(t, 0)
	c.view.change(func() { c.view.replace(&listing{}) })
	job := idleJob(t)
	job.TaskGroups[0].Count = new(0)
	_, err := c.Register(t.Context(), job, 0)
	must(t, err)
	if snapshot, err := c.Snapshot(t.Context(), "", *job.ID); err != nil || !snapshot.Live {
		t.Errorf("Snapshot = %+v, %v", snapshot, err)
	}
}

func TestRepeatedAndLateEventsChangeNothing(t *testing.T) {
	c := &Client{view: newView()}
	c.view.change(func() { c.view.replace(&listing{}) })
	at, wakes := newCursor(&listing{allocsIndex: 5}), 0
	defer c.Watch("e", func() { wakes++ })()
	deliver := func(index int, status string) {
		var b batch
		must(t, json.Unmarshal(fmt.Appendf(nil, `{"Index":%d,"Events":[{"Payload":{"Allocation":
			{"ID":"a","JobID":"usher-e-1","DesiredStatus":"run","ClientStatus":%q,"ModifyIndex":%[1]d}}}]}`, index, status), &b))
		c.view.change(func() { at.apply(c.view, b) })
	}
	deliver(4, api.AllocClientStatusFailed) // It is older than the listing, which lacks it.
	if known, _ := c.Known("usher-e-1"); len(known.Allocations) != 0 || len(known.Ended) != 1 || wakes != 1 {
		t.Errorf("it should count as collected: %+v after %d wake-ups", known, wakes)
	}
	wakes = 0
	deliver(6, api.AllocClientStatusPending)
	deliver(7, api.AllocClientStatusRunning)
	deliver(7, api.AllocClientStatusRunning)
	deliver(6, api.AllocClientStatusPending)

	known, err := c.Known("usher-e-1")
	must(t, err)
	if got := known.Allocations[0].ClientStatus; got != api.AllocClientStatusRunning || wakes != 2 {
		t.Errorf("the allocation is %s after %d wake-ups, want running after 2", got, wakes)
	}
}

func TestEventsFlowWhileNomadIsListedAndAnOlderListingUndoesNone(t *testing.T) {
	c, proxy := behindProxy(t, 200*time.Millisecond)
	job := idleJob(t) // It may have to build the task, which would outlast the listing that is held.
	run(t, c)
	listed, answer := make(chan struct{}), make(chan struct{})
	var listings atomic.Int32
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/v1/allocations" {
			next.ServeHTTP(w, r)
			return
		}
		switch listings.Add(1) {
		case 1:
			old := httptest.NewRecorder()
			next.ServeHTTP(old, r)
			close(listed)
			<-answer
			maps.Copy(w.Header(), old.Header())
			_, _ = old.Body.WriteTo(w)
		default:
			<-r.Context().Done()
		}
	})
	<-listed
	release := sync.OnceFunc(func() { close(answer) })
	defer release()
	follow := c.view.followCluster()
	_, err := follow()
	must(t, err)
	_, err = c.Register(t.Context(), job, 0)
	must(t, err)
	awaitHolding(t, c, *job.ID, true)

	release()
	teststack.Eventually(t, "the next listing begins", func() bool { return listings.Load() > 1 })
	update, err := follow()
	must(t, err)
	if _, held := holdingOfJob(c, *job.ID); !held || update.Whole || !slices.ContainsFunc(update.Holdings, func(h Holding) bool { return h.JobID == *job.ID }) {
		t.Errorf("it holds room: %t; the update is %+v", held, update)
	}
}

// Before 1.10.1, Nomad compares the indexes in its page tokens as text, so that after an
// allocation of index 30, the page for one of index 130 begins with the first again.
func TestAllocationsAreListedInPagesWhateverTheirIndexes(t *testing.T) {
	stack := teststack.Start(t, devstack.Options{NoConsul: true})
	proxy := teststack.Proxy(t, stack.NomadAddr)
	c, err := New(Options{Nomad: &api.Config{Address: proxy.URL}})
	must(t, err)
	var pages atomic.Int32
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); r.URL.Path == "/v1/allocations" && query.Has("per_page") {
			query.Set("per_page", "1")
			if r.URL.RawQuery = query.Encode(); pages.Add(1) > 1000 {
				http.Error(w, "the pages never end", http.StatusBadRequest)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
	for i, least := range []uint64{30, 130} {
		for index := uint64(0); index < least; {
			written, err := stack.Nomad().Namespaces().Register(&api.Namespace{Name: "filler"}, nil)
			must(t, err)
			index = written.LastIndex
		}
		job := idleJob(t)
		job.TaskGroups[0].Count = new(2)
		_, err = c.Register(t.Context(), job, 0)
		must(t, err)
		teststack.Eventually(t, "it is placed", func() bool {
			listed, _, err := stack.Nomad().Allocations().List(nil)
			return err == nil && len(listed) == 2*(i+1)
		})
	}
	l, err := c.listAll(t.Context())
	must(t, err)
	if len(l.allocs) != 4 || pages.Load() < 4 {
		t.Errorf("%d pages had %d allocations", pages.Load(), len(l.allocs))
	}
}

func TestAStreamThatNomadEndsSaysWhy(t *testing.T) {
	stream := io.NopCloser(strings.NewReader("{}\nevent dropped from buffer"))
	if err := readBatches(t.Context(), stream, make(chan batch, 1)); !strings.Contains(err.Error(), `"event dropped from buffer"`) {
		t.Errorf("got the error %v", err)
	}
}
