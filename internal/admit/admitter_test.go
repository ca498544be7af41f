package admit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

func startRig(t *testing.T, nodeMB ...int) *rig {
	t.Parallel()
	return newRig(t, teststack.Redis(t), nodeMB...)
}

func wantIDs(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("admitted %v, want %v", got, want)
	}
}

func TestNewNodeLetsAHopelessRequestIn(t *testing.T) {
	r := startRig(t, 100)
	r.run()
	id := r.submit("app", "a", 500, 0)
	r.await("it says why it waits", func() bool { return strings.Contains(r.get(id).Reason, "no node could ever hold it") })
	r.change(func() { r.cluster.Nodes = capacitytest.TestNodes(100, 500) })
	r.awaitState(id, queue.Starting)
}

func TestModuleThatHangsSlowsOnlyItsOwnTemplate(t *testing.T) {
	r := startRig(t, 1000)
	r.push("hangs", "")
	r.plan = func(ctx context.Context, request stages.Request, _ *plan.Size) {
		if request.Template == "hangs" {
			<-ctx.Done()
		}
	}
	for size := range 2 * mostSizing {
		r.submit("hangs", "a", 1+size, 0)
	}
	r.run()
	r.awaitState(r.submit("app", "a", 100, 0), queue.Starting)
}

func TestRequestThatFitsIsFoundBehindAnyNumberOfShapes(t *testing.T) {
	r := startRig(t, 1000)
	r.cluster.Holdings = []jobs.Holding{{JobID: "other", NodeID: "n1", MemoryMB: 900}}
	for size := range 4 * shapesPerPage {
		r.submit("app", "a", 200+size, 0)
	}
	r.run()
	r.awaitState(r.submit("app", "a", 100, 0), queue.Starting)
}

func TestShapeIsSizedOnceUntilInvalidated(t *testing.T) {
	r := startRig(t, 1000)
	var calls atomic.Int32
	r.plan = func(context.Context, stages.Request, *plan.Size) { calls.Add(1) }
	for range 5 {
		r.submit("app", "a", 300, 0)
	}
	r.settle()
	r.Invalidate()
	r.settle()
	if calls.Load() != 2 {
		t.Errorf("sized %d times, want 2", calls.Load())
	}
}

func TestOneRequestsRefusalDoesNotFailItsShape(t *testing.T) {
	r := startRig(t, 1000)
	r.plan = func(_ context.Context, request stages.Request, size *plan.Size) {
		if request.Owner == "bad" {
			size.Failure = failure.New(failure.InvalidJob, "no")
		}
	}
	bad, good := r.submit("app", "bad", 100, 0), r.submit("app", "good", 100, 0)
	wantIDs(t, r.settle(), good)
	if got := r.get(bad); got.State != queue.Failed || got.Failure.Reason != failure.InvalidJob {
		t.Errorf("the bad request is %s: %+v", got.State, got.Failure)
	}
}

func TestApprovalIsAskedBeforeAdmissionAndTakesNoRoom(t *testing.T) {
	r := startRig(t, 1000)
	r.plan = func(_ context.Context, request stages.Request, size *plan.Size) {
		if request.Owner == "asks" {
			size.Tasks = []queue.Task{{Stage: "main", Action: "create", Key: "ok", Title: "Go?", Groups: []string{"leads"}}}
		}
	}
	asks, plain := r.submit("app", "asks", 1000, 0), r.submit("app", "plain", 1000, 0)
	wantIDs(t, r.settle(), plain)
	r.release(plain)
	wantIDs(t, r.settle())
	task := must(r.queue.Tasks(r.ctx, asks))[0]
	must(r.queue.Decide(r.ctx, asks, task.ID, queue.Vote{By: "kim", Groups: []string{"leads"}, Approve: true}))
	wantIDs(t, r.settle(), asks)
}

func TestPausedTemplateAndStartingLimitHoldRequestsBack(t *testing.T) {
	r := startRig(t, 1000)
	r.push("other", "")
	check(r.queue.Set(r.ctx, "paused", "app", "true"))
	check(r.queue.Set(r.ctx, "max_starting", "", "1"))
	paused, first, second := r.submit("app", "a", 100, 0), r.submit("other", "a", 100, 0), r.submit("other", "a", 100, 0)
	for r.step() {
	}
	if got := r.get(second).Reason; got != "1 of 1 requests are starting" {
		t.Errorf("the reason is %q", got)
	}
	wantIDs(t, r.settle(), first, second)
	check(r.queue.Set(r.ctx, "paused", "app", ""))
	wantIDs(t, r.settle(), paused)
}

func TestNextAdmitterCarriesOnWithThePassingClock(t *testing.T) {
	r := startRig(t, 1000)
	r.submit("app", "a", 500, 0)
	r.submit("app", "a", 800, 0)
	r.submit("app", "a", 100, 0)
	if admitted := r.settle(); len(admitted) != 2 {
		t.Fatalf("admitted %v", admitted)
	}
	r.leader = newLeader(r.Admitter, r.leader.admission)
	check(r.queue.Set(r.ctx, "pass_for", "", "1ms"))
	passed := must(r.queue.Snapshot(r.ctx, queue.Range{})).Clock
	r.await("the time is up", func() bool { return must(r.queue.Snapshot(r.ctx, queue.Range{})).Clock.After(passed) })
	r.submit("app", "a", 100, 0)
	wantIDs(t, r.settle())
}

func TestEstimatesReachBeyondTheForecastAtItsPace(t *testing.T) {
	r := startRig(t, 1000)
	r.push("leased", `lease { max = "1h" }`)
	var ids []string
	for range forecastDepth + 50 {
		ids = append(ids, r.submit("leased", "a", 1000, 0))
	}
	r.settle()
	check(r.leader.estimator.runOnce(r.ctx))
	for _, hours := range []int{1, 2, forecastDepth + 49} {
		want := time.Duration(hours) * time.Hour
		if eta := r.get(ids[hours]).ETA; eta == nil || (*eta-want).Abs() > want/10 {
			t.Errorf("at position %d the estimate is %v, want about %s", hours, eta, want)
		}
	}
}

func TestCapacityIsReportedWithoutTheRole(t *testing.T) {
	r := startRig(t, 1000, 500)
	r.cluster.Holdings = []jobs.Holding{{JobID: "other", NodeID: "n2", MemoryMB: 450}}
	id := r.submit("app", "a", 600, 0)
	r.settle()

	if c := must(r.Capacity(r.ctx)); c.Nodes != 2 || c.Total.MemoryMB != 1500 || c.Used.MemoryMB != 1050 || c.Other.MemoryMB != 450 {
		t.Errorf("capacity: %+v", c)
	}
	template := must(r.templates.Resolve(r.ctx, "app"))
	for inputs, want := range map[string]wire.Fit{
		`{"memory":200}`: {Now: 2, Empty: 7},
		`{"memory":500}`: {Empty: 3, Reason: "needs 500 MB; the largest free slot is 400 MB"},
	} {
		if got := must(r.Fit(r.ctx, template, []byte(inputs))); got != want {
			t.Errorf("%s: got %+v, want %+v", inputs, got, want)
		}
	}
	for _, tc := range []struct {
		group    string
		memoryMB int
		fits     bool
	}{{"main", 1000, true}, {"renamed", 1000, true}, {"main", 1001, false}} {
		needs := map[string][]jobs.Demand{"main": {{Group: tc.group, Count: 1, MemoryMB: tc.memoryMB}}}
		if reason := must(r.Fits(r.ctx, r.get(id).Environment, must(r.templates.Resolve(r.ctx, "app")), needs)); (reason == "") != tc.fits {
			t.Errorf("%+v: %q", tc, reason)
		}
	}
}

// awaitReady does the engine's work until the only pool has n members.
func (r *rig) awaitReady(n int) {
	r.t.Helper()
	r.await("the pool has its size", func() bool {
		r.work()
		pools, _, err := r.Pools(r.ctx)
		check(err)
		return len(pools) == 1 && pools[0].Ready == n && len(must(r.queue.Environments(r.ctx))) == n+pools[0].Taken
	})
}

func TestPoolRefillsGrowsWithDemandAndFollowsThePush(t *testing.T) {
	r := startRig(t, 10_000)
	r.push("app", "pool {\nsize = 1\nmax = 3\n}")
	r.run()
	for _, ready := range []int{1, 1, 2, 3, 3} {
		r.awaitReady(ready)
		if id := r.submit("app", "a", 100, 0); r.get(id).State != queue.Claimed {
			t.Fatalf("with %d members ready, the request is %s", ready, r.get(id).State)
		}
	}
	r.push("app", "")
	r.await("the members are gone", func() bool { r.work(); return len(must(r.queue.Environments(r.ctx))) == 5 })
}

func TestPoolRestsAfterAMemberFails(t *testing.T) {
	r := startRig(t, 1000)
	r.push("app", "pool { size = 1 }")
	r.run()
	var members []queue.Environment
	for len(members) < 2 {
		var all []queue.Environment
		r.await("a member starts", func() bool { all = must(r.queue.Environments(r.ctx)); return len(all) == 1 })
		members = append(members, all[0])
		check(r.lease(all[0].ID).Commit(r.ctx, queue.Progress{State: queue.Stopping}))
		r.remove(all[0].ID)
	}
	if gap := members[1].AdmittedAt.Sub(members[0].AdmittedAt); gap < failure.Backoff(0) {
		t.Errorf("the second member started after %s", gap)
	}
}

func TestWindowHoldsRoomUntilItIsRemoved(t *testing.T) {
	r := startRig(t, 250)
	now := time.Now()
	window := must(r.AddWindow(r.ctx, wire.Window{Template: "app", Size: 2, From: now, Until: now.Add(time.Hour)}))
	must(r.AddWindow(r.ctx, wire.Window{Template: "app", Size: 1, From: now.Add(-time.Hour), Until: now.Add(-time.Minute)}))
	r.run()
	r.awaitReady(2)
	id := r.submit("app", "a", 200, 0)
	r.await("it says why it waits", func() bool { return strings.Contains(r.get(id).Reason, "needs 200 MB") })
	if _, windows, _ := r.Pools(r.ctx); len(windows) != 1 {
		t.Errorf("windows: %+v", windows)
	}
	if fit := must(r.Fit(r.ctx, must(r.templates.Resolve(r.ctx, "app")), []byte(`{"memory":200}`))); fit.Now != 0 {
		t.Errorf("held room is counted as free: %+v", fit)
	}

	check(r.RemoveWindow(r.ctx, window.ID))
	r.await("it is claimed", func() bool { r.work(); return r.get(id).State == queue.Claimed })
	if err := r.RemoveWindow(r.ctx, window.ID); !errors.Is(err, ErrNoWindow) {
		t.Errorf("removing it again: %v", err)
	}
}

func TestPoolGoesOnFillingAsItsMembersBecomeWarm(t *testing.T) {
	r := startRig(t, 10_000)
	r.push("app", "pool { size = 40 }")
	r.step()
	check(r.leader.poolKeeper.runOnce(r.ctx))
	r.step()
	for range 2 {
		r.work()
		must(r.leader.runOnce(r.ctx))
	}
	if got := len(must(r.queue.Environments(r.ctx))); got != 40 {
		t.Errorf("the pool has %d members", got)
	}
}

func TestStrictOrderSeesPastAnyNumberOfPausedShapes(t *testing.T) {
	r := startRig(t, 1000)
	r.push("other", "")
	check(r.queue.Set(r.ctx, "strict", "", "true"))
	check(r.queue.Set(r.ctx, "paused", "app", "true"))
	for size := range (mostPages + 1) * shapesPerPage {
		r.submit("app", "a", 1+size, 0)
	}
	id := r.submit("other", "a", 100, 0)
	wantIDs(t, r.settle(), id)
}

func TestRequestsThatAreToldNotNowBlockNoOtherOwner(t *testing.T) {
	r := startRig(t, 1000)
	r.plan = func(_ context.Context, request stages.Request, size *plan.Size) {
		if request.Owner != "good" {
			size.Failure = failure.New(failure.ModuleAway, "not now")
		}
	}
	first := r.submit("app", "a", 100, 0)
	r.submit("app", "b", 100, 0)
	good := r.submit("app", "good", 100, 0)
	wantIDs(t, r.settle(), good)
	if got := r.get(first); got.State != queue.Waiting || !strings.Contains(got.Reason, "not now") {
		t.Errorf("the first is %s: %s", got.State, got.Reason)
	}
}
