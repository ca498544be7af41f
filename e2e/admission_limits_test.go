package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// pushWeightless stores a template that runs nothing in Nomad.
func (u *installation) pushWeightless(name string, blocks ...string) {
	u.t.Helper()
	u.Push(name, map[string]string{"usher.hcl": `
		template "test" {}
		stage "secret" "key" {}
		` + strings.Join(blocks, "\n")})
}

func TestLiveLimitsHoldRequestsAndWaitingLimitsRefuseThem(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushWeightless("app")
	post := func(owner string) response {
		return u.Call(http.MethodPost, "/job", object{"template": "app", "owner": owner})
	}
	wantRefused := func(owner string) {
		t.Helper()
		if refused := post(owner).Want(http.StatusTooManyRequests); refused.Header.Get("Retry-After") == "" {
			t.Error("the 429 has no Retry-After")
		}
	}
	u.setRule("owner_live", 1)
	u.setRule("owner_waiting", 1)
	u.setRule("template_live?template=app", 2)
	u.setRule("max_waiting", 2)

	first := u.Await(post("ann").Request().ID, "claimed").ID
	second := post("ann").Request().ID
	u.awaitHeldUp(second, "owner is at 1 of 1")
	wantRefused("ann")
	u.Await(post("bob").Request().ID, "claimed")
	third := post("cy").Request().ID
	u.awaitHeldUp(third, "2 of 2")
	wantRefused("di")

	u.setRule("template_live?template=app", 3)
	u.Await(third, "claimed")
	u.Cancel(first)
	u.Await(second, "claimed")
}

func TestPriorityAndOperatorsSetTheOrderOfAPausedList(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushWeightless("app")
	u.setRule("template_live", 1)
	u.MustCLI("queue", "pause")
	post := func(priority int) string { return u.Post(object{"template": "app", "priority": priority}).ID }
	low, plain, high, raised, fronted := post(10), post(50), post(90), post(10), post(1)
	u.MustCLI("queue", "priority", raised, "70")
	u.MustCLI("queue", "front", fronted)
	u.awaitHeldUp(fronted, "paused")
	u.MustCLI("queue", "resume")
	for _, id := range []string{fronted, high, raised, plain, low} {
		u.Await(id, "claimed") // while it is live, no other can be
		u.Cancel(id)
	}
}

func TestRequestStartsNoSoonerThanNotBeforeAndWaitsNoLongerThanMaxWait(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushWeightless("app")
	notBefore := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
	later := u.Post(object{"template": "app", "not_before": notBefore}).ID
	u.Await(later, "claimed")
	if admitted := u.timesOf(later).Admitted; admitted.Before(notBefore) {
		t.Errorf("admitted at %s, before %s", admitted, notBefore)
	}

	u.setRule("owner_live", 1)
	impatient := u.Await(u.Post(object{"template": "app", "max_wait": "1s"}).ID, "failed")
	if times := u.timesOf(impatient.ID); impatient.Failure.Reason != "wait_timeout" || times.Ended.Sub(times.Created) < time.Second {
		t.Errorf("want wait_timeout after a second: %s", impatient)
	}
	u.setRule("owner_live", 0)
	teststack.Eventually(t, "a retry is admitted within its own second", func() bool {
		u.MustCLI("queue", "retry", impatient.ID)
		r := u.Await(impatient.ID, "claimed", "failed")
		if r.State == "failed" {
			wantMention(t, r.Failure.Reason, "wait_timeout")
		}
		return r.State == "claimed"
	})
}

func TestRequestThatNoNodeCouldHoldFailsAfterTheSetTime(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("huge", taskJob{MemoryMB: 1_000_000})
	id := u.Submit("huge", nil).ID
	u.awaitHeldUp(id, "it fails if that is still so after 10m")
	u.setRule("unplaceable_after", "1s")
	if r := u.Await(id, "failed"); r.Epoch != 0 || !strings.Contains(r.Failure.Detail, "needs 1000000 MB") {
		t.Errorf("want a failure that gives the size, with no admission: %s", r)
	}
}

func TestIdleRequestIsWarnedReleasedAndInTheEndForgotten(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushWeightless("brief", "lease {\nidle = \"2s\"\nwarn = \"1s\"\n}")
	u.pushWeightless("long", `lease { idle = "1h" }`)

	idle := u.Submit("brief", nil).ID
	u.Events(idle).Await("a warning", func(e event) bool { return e.Name == "warning" })
	if r := u.Await(idle, "released"); !strings.Contains(r.Reason, "idle") {
		t.Errorf("the reason does not say idle: %s", r)
	}

	used := u.Await(u.Submit("long", nil).ID, "claimed").ID
	before := u.timesOf(used).IdleUntil
	u.AwaitThat(used, "stay longer for being used", func(request) bool {
		u.Call(http.MethodPost, "/job/"+used+"/activity", nil).OK()
		return u.timesOf(used).IdleUntil.After(before)
	})

	u.setRule("keep_ended", "1ms")
	u.Cancel(used)
	teststack.Eventually(t, "the request is forgotten", func() bool {
		return u.Call(http.MethodGet, "/job/"+used, nil).Status == http.StatusNotFound
	})
}

func TestTTLCanBeExtendedUpToTheMaxAndOutlivesTheReplica(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushWeightless("app", `lease { max = "1h" }`)
	u.Call(http.MethodPost, "/job", object{"template": "app", "ttl": "2h"}).Want(http.StatusUnprocessableEntity)
	id := u.Await(u.Post(object{"template": "app", "ttl": "10m"}).ID, "claimed").ID
	extend := func(ttl string) response { return u.Call(http.MethodPost, "/job/"+id+"/extend", object{"ttl": ttl}) }
	extend("30m").OK()
	if times := u.timesOf(id); times.Expires.Sub(times.Claimed) < 30*time.Minute {
		t.Errorf("after the extension: %+v", times)
	}
	extend("61m").Want(http.StatusUnprocessableEntity)

	extend("1s").OK()
	u.Replicas[0].Kill()
	u.Replicas[0].Start()
	if r := u.Await(id, "released"); !strings.Contains(r.Reason, "lease ended") {
		t.Errorf("want the lease as the reason: %s", r)
	}
}

func TestSubmitWaitGivesCITheOutcomeOfABatch(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	// Together they are larger than the node, but they run one after the other.
	step := func(name string) taskJob {
		return taskJob{Name: name, Batch: true, CPU: 60_000, Args: []string{"-exit", "0"}}
	}
	u.pushInTwoStages("pipeline", step("first"), step("second"))
	u.PushJob("broken", taskJob{Batch: true, Args: []string{"-exit", "3"}})

	var done request
	if err := json.Unmarshal([]byte(u.MustCLI("submit", "pipeline", "--wait", "--json")), &done); err != nil || done.State != "completed" {
		t.Errorf("the pipeline: %s (%v)", done, err)
	}
	if result := u.CLI("submit", "broken", "--wait"); result.Code == 0 {
		t.Errorf("a failed batch gave exit code 0: %+v", result)
	}
}
