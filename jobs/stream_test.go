package jobs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/teststack"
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
	deliver(4, api.AllocClientStatusFailed) // older than the listing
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
