package admit

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// listAdmitted gives the requests that have started, in the order of their events.
func (r *rig) listAdmitted(n int) (ids []string) {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	_ = r.queue.Follow(ctx, queue.Filter{}, "", func(e queue.Event) error {
		if e.Type == queue.Starting {
			ids = append(ids, e.Request)
		}
		if len(ids) == n {
			cancel()
		}
		return nil
	})
	return ids
}

func TestManyAreAdmittedInACycleAndInTheListsOrder(t *testing.T) {
	r := startRig(t, 100_000)
	check(r.queue.Set(r.ctx, "owner_live", "few", "3"))
	random := rand.New(rand.NewPCG(1, 3))
	for range 150 {
		r.submit("app", capacitytest.Pick(random, "a", "a", "a", "b", "c", "few"), capacitytest.Pick(random, 100, 100, 200, 300), capacitytest.Pick(random, 50, 50, 70))
	}
	var want []string
	few := 0
	for _, waiting := range must(r.queue.List(r.ctx, queue.Filter{State: queue.Waiting}, "", 500)).Items {
		if waiting.Owner == "few" {
			few++
		}
		if waiting.Owner != "few" || few <= 3 {
			want = append(want, waiting.ID)
		}
	}
	cycles := 0
	for r.step() {
		cycles++
	}
	wantIDs(t, r.listAdmitted(100), want[:100]...)
	if starting := must(r.list.Overview(r.ctx)).Starting; starting != 100 || cycles > 20 {
		t.Errorf("%d are starting after %d cycles", starting, cycles)
	}
}

func TestAChangeThatGrowsWaitsBehindTheRoomKeptForARequest(t *testing.T) {
	r := startRig(t, 1000)
	check(r.queue.Set(r.ctx, "pass_for", "", "0s"))
	small := r.submit("app", "a", 50, 0)
	r.submit("app", "a", 600, 0)
	r.settle()
	fits := func(group string, memoryMB int) string {
		return must(r.Fits(r.ctx, r.get(small).Environment, must(r.templates.Resolve(r.ctx, "app")), map[string][]jobs.Demand{"main": {{Group: group, Count: 1, MemoryMB: memoryMB}}}))
	}
	large := r.submit("app", "b", 900, 0)
	r.settle()
	if grown, renamed := fits("main", 280), fits("other", 50); !strings.Contains(grown, "kept for an earlier request") || renamed != "" {
		t.Errorf("growing is told %q, and staying the same size %q", grown, renamed)
	}

	check(r.queue.Set(r.ctx, "pass_for", "", "1h"))
	check(r.queue.Set(r.ctx, "strict", "", "true"))
	r.settle()
	if reason := fits("main", 280); reason != capacity.StrictOrder {
		t.Errorf("under a strict order, growing is told %q", reason)
	}
	r.release(large)
	r.settle()
	if reason := fits("main", 280); reason != "" {
		t.Errorf("with nobody waiting, growing is told %q", reason)
	}
}

func TestRoomIsKeptAtOnceForARequestThatIsMovedToTheFront(t *testing.T) {
	r := startRig(t, 1000)
	first, second := r.submit("app", "a", 500, 0), r.submit("app", "a", 500, 0)
	r.settle()
	r.submit("app", "a", 300, 0)
	large := r.submit("app", "a", 800, 0)
	must(r.queue.MoveToFront(r.ctx, large))
	r.release(first)
	wantIDs(t, r.settle())
	r.release(second)
	wantIDs(t, r.settle(), large)
}

func TestADistantRequestStartsInTheCycleThatFindsRoomForIt(t *testing.T) {
	r := startRig(t, 1000)
	r.cluster.Holdings = []jobs.Holding{{JobID: "other", NodeID: "n1", MemoryMB: 950}}
	var plans atomic.Int32
	r.plan = func(context.Context, stages.Request, *plan.Size) { plans.Add(1) }
	const shapes = 8 * shapesPerPage
	for size := range shapes - 1 {
		r.submit("app", "a", 200+size, 0)
	}
	last := r.submit("app", "a", 100, 0)
	r.await("every shape is sized", func() bool {
		r.step()
		return !slices.ContainsFunc(r.leader.waiting.sorted, func(s *listedShape) bool { return !s.size.Known })
	})
	r.leader.backPage = backPage{moved: time.Now().Add(time.Hour)}
	r.change(func() { r.cluster.Holdings[0].MemoryMB = 900 })
	if r.step(); r.get(last).State != queue.Starting || plans.Load() != shapes {
		t.Errorf("it is %s, after %d plans", r.get(last).State, plans.Load())
	}
}

func TestARequestWithLargeInputsIsSizedByThemAndTakesItsWarmMember(t *testing.T) {
	r := startRig(t, 1000)
	r.push("app", fmt.Sprintf("input \"text\" { default = %q }\npool { size = 1 }", strings.Repeat("x", 5000)))
	r.step()
	check(r.leader.poolKeeper.runOnce(r.ctx))
	r.await("the member is warm", func() bool { r.settle(); return len(r.leader.census.Tenants) == 1 })
	member := r.leader.census.Tenants[0].ID

	check(r.queue.Set(r.ctx, "paused", "", "true"))
	warm, cold, huge := r.submit("app", "a", 100, 0), r.submit("app", "a", 300, 0), r.submit("app", "a", 2000, 0)
	check(r.queue.Set(r.ctx, "paused", "", ""))
	r.settle()
	if r.get(warm).Environment != member || r.get(cold).State != queue.Claimed || !strings.Contains(r.get(huge).Reason, "needs 2000 MB") {
		got, _ := json.Marshal([]string{r.get(warm).Environment, r.get(cold).State, r.get(huge).Reason})
		t.Errorf("with the member %s, they came to %s", member, got)
	}
}
