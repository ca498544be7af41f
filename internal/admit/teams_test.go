package admit

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

func (r *rig) define(name, text string) {
	var team wire.Team
	check(json.Unmarshal([]byte(text), &team))
	check(r.PutTeam(r.ctx, name, &team))
	r.await("every request has its team", func() bool { return !r.redis.HExists(r.ctx, r.prefix+"meta", "regroup").Val() })
}

func TestAnOwnerIsInTheTeamOfItsNameThenGroupThenLongestPattern(t *testing.T) {
	r := newRig(t, teststack.Redis(t), 100)
	r.define("named", `{"members": ["ci-main"]}`)
	r.define("grouped", `{"groups": ["research"]}`)
	r.define("wide", `{"members": ["ci-*", "a*b*a"]}`)
	r.define("narrow", `{"members": ["ci-*-gpu", "*@lab.example", "100%.[*"]}`)
	want := func(owner, team string) {
		t.Helper()
		if got := backstage.ShareOf(new(r.get(r.submit("app", owner, 10, 50)))).Line; got != team+"/" {
			t.Errorf("%s is in %s, want %s", owner, got, team)
		}
	}
	for owner, team := range map[string]string{
		"ci-main": "named", "ci-7": "wide", "ci-": "wide", "ci-7-gpu": "narrow", "ci-gpu": "wide", "xci-7": "default",
		"ana/b@lab.example": "narrow", "ana@labXexample": "default", "aba": "wide", "ab": "default", "a": "default", "100%.[x": "narrow",
	} {
		want(owner, team)
	}
	for owner, team := range map[string]string{"ci-main": "named", "ci-7": "grouped"} {
		check(r.teams.RememberGroups(backstage.WithGroups(r.ctx, []string{"other", "research"}), owner))
		want(owner, team)
	}
}

func TestPositionsAreTheOrderInWhichTeamsAreThenAdmitted(t *testing.T) {
	r := newRig(t, teststack.Redis(t), 10_000)
	r.define("large", `{"members": ["ann"]}`)
	r.define("small", `{"members": ["bob"]}`)
	r.submit("app", "ann", 1050, 50)
	r.settle()
	check(r.queue.Set(r.ctx, "half_life", "", "0s"))
	check(r.queue.Set(r.ctx, "max_starting", "", "1"))
	for i := range 24 {
		r.submit("app", "bob", 100, 50)
		if i < 4 {
			r.submit("app", "ann", 400, 90)
		}
	}
	r.step() // That admits one, and the limit then holds the rest.
	r.step()
	check(r.leader.reporter.runOnce(r.ctx))
	var promised []string
	for _, request := range must(r.queue.List(r.ctx, queue.Filter{State: queue.Waiting}, "", 100)).Items {
		promised = append(promised, request.ID)
	}
	if admitted := r.settle()[1:]; !slices.Equal(admitted, promised) {
		t.Errorf("the list was\n%v, and they were admitted as\n%v", promised, admitted)
	}
}

func TestOwnersOfOneTeamCanBeOrderedByUsage(t *testing.T) {
	for setting, want := range map[string]string{"false": "ann", "true": "bob"} {
		r := newRig(t, teststack.Redis(t), 300)
		check(r.queue.Set(r.ctx, "order_by_usage", "", setting))
		r.define("lab", `{"members": ["*"]}`)
		r.submit("app", "ann", 200, 50)
		r.settle()
		r.submit("app", "ann", 100, 50)
		r.submit("app", "bob", 100, 50)
		if admitted := r.settle(); len(admitted) != 1 || r.get(admitted[0]).Owner != want {
			t.Errorf("with order_by_usage %s, %s is not the one admitted", setting, want)
		}
	}
}

func TestChangesAndHeldWindowsCountAgainstALimit(t *testing.T) {
	r := newRig(t, teststack.Redis(t), 1000)
	r.define("lab", `{"members": ["ann"], "limit": {"memory_mb": 350}}`)
	own := r.submit("app", "ann", 50, 50)
	r.settle()
	must(r.AddWindow(r.ctx, wire.Window{Template: "app", Size: 5, Until: time.Now().Add(time.Hour), Team: "lab"}))
	check(r.leader.poolKeeper.runOnce(r.ctx))
	r.await("the window is filled as far as the limit", func() bool { r.settle(); return r.free()["n1"] <= 650 })
	if r.settle(); *must(r.Teams(r.ctx))[0].Held.MemoryMB != 350 {
		t.Errorf("the team holds %d MB", *must(r.Teams(r.ctx))[0].Held.MemoryMB)
	}

	other := r.submit("app", "ann", 10, 50)
	r.settle()
	grown := map[string][]jobs.Demand{"main": {{Group: "main", Count: 1, MemoryMB: 60}}}
	for _, reason := range []string{r.get(other).Reason, must(r.Fits(r.ctx, r.get(own).Environment, must(r.templates.Resolve(r.ctx, "app")), grown))} {
		if reason != "team lab holds 350 of its 350 MB of memory" {
			t.Errorf("the reason is %q", reason)
		}
	}
	r.release(other)
	taker := r.submit("app", "ann", 100, 50)
	if r.settle(); r.get(taker).State != queue.Claimed {
		t.Errorf("the team cannot take a member of its own window: %s", r.get(taker).Reason)
	}
}

func TestDemandLeavesOutWhatALimitOrAnotherRequestHolds(t *testing.T) {
	r := newRig(t, teststack.Redis(t), 100)
	r.define("lab", `{"members": ["ann"], "limit": {"memory_mb": 300}}`)
	check(r.queue.Set(r.ctx, "owner_live", "bob", "1"))
	first := r.submit("app", "ann", 100, 50)
	r.settle()
	for range 5 {
		r.submit("app", "ann", 100, 50)
		r.submit("app", "bob", 10, 50)
		r.submit("app", "cy", 1, 50)
	}
	r.submit("app", "cy", 5000, 50)
	_, _, err := r.queue.Submit(r.ctx, queue.Submission{Spec: r.get(first).Spec, Owner: "cy", After: []queue.Predecessor{{Request: first, On: queue.Completed}}})
	check(err)
	r.settle()
	if got := must(r.leader.measureDemand(r.ctx)); !strings.Contains(got, `{"pool":"default","resource":"memory","amount":215}`) {
		t.Errorf("the demand is %s", got)
	}
}
