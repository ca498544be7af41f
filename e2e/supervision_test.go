package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/internal/stack/teststack"
)

// chainBlocks is a front end that must be told where its back end is, and a
// third job that only starts after that back end.
const chainBlocks = `
stage "job" "back" { file = "back.nomad.hcl" }
stage "job" "front" {
  file = "front.nomad.hcl"
  vars = { back = stage.back.services.http.address }
}
stage "job" "side" {
  file  = "side.nomad.hcl"
  after = [stage.back]
}
output "back" { value = stage.back.services.http.address }
output "url" { value = "http://${stage.front.services.http.address}" }
`

// noRestarts makes Nomad give up on an allocation at its first exit.
const noRestarts = "restart { attempts = 0 }"

func chainJobs() []taskJob {
	return []taskJob{{Name: "back"}, {Name: "front", Vars: []string{"back"}}, {Name: "side"}}
}

// crashTask makes the test task at a URL exit.
func crashTask(t *testing.T, url string) {
	t.Helper()
	_, _ = send(t.Context(), http.MethodGet, url+"/exit?code=3", nil) // it may not live to answer
}

// onlyAllocation returns the ID of the one allocation that a group runs.
func onlyAllocation(u *installation, r request, group string) string {
	u.t.Helper()
	live := u.Allocations(r, group)
	if len(live) != 1 {
		u.t.Fatalf("group %s has %d allocations: %s", group, len(live), r)
	}
	return live[0].ID
}

func (s *eventStream) awaitNth(n int, name string) {
	s.t.Helper()
	s.Await(name+" "+strconv.Itoa(n), func(event) bool { return s.countOf(name) >= n })
}

func (s *eventStream) countOf(name string) int {
	events, _ := s.Seen()
	return len(slices.DeleteFunc(events, func(e event) bool { return e.Data["type"] != name }))
}

func TestRepairReappliesOnlyTheStagesThatUseWhatChanged(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	neighbours := new(probe).serve(u)
	blocks := strings.Replace(chainBlocks, `{ file = "back.nomad.hcl" }`, "{\nfile = \"back.nomad.hcl\"\nafter = [stage.above]\n}", 1)
	jobs := chainJobs()
	jobs[0].Group = noRestarts
	pushStages(u, "chain", blocks+`
stage "probe" "above" {}
stage "probe" "below" { after = [stage.back] }`, jobs...)
	before := u.Await(u.Submit("chain", nil).ID, "claimed")
	side, events := onlyAllocation(u, before, "side"), u.Events(before.ID)

	// Nomad draws ports by lot, so the back end may get its old one again.
	after, crashes := before, 0
	for after.Output("back") == before.Output("back") && crashes < repairAttempts {
		crashTask(t, "http://"+before.Output("back"))
		crashes++
		events.awaitNth(crashes, "recovered")
		after = u.Get(before.ID)
	}
	if after.State != "claimed" || after.Epoch != 1 || after.Output("back") == before.Output("back") {
		t.Fatalf("after the repair: %s", after)
	}
	fetch(t, "http://"+after.Output("back")+"/health")
	if told := fetch(t, after.Output("url")+"/env/back"); told != after.Output("back") {
		t.Errorf("the front end was told %s, but the back end is at %s", told, after.Output("back"))
	}
	if now := onlyAllocation(u, after, "side"); now != side {
		t.Errorf("the stage that uses no output moved from %s to %s", side, now)
	}
	if events.countOf("degraded") != crashes || events.countOf("outputs") == 0 {
		t.Errorf("%d degraded and %d outputs events", events.countOf("degraded"), events.countOf("outputs"))
	}
	for stage, relation := range map[string]string{"above": "child", "below": "parent"} {
		for _, news := range []string{"failed", "restarted"} {
			if event := neighbours.awaitEvent(t, stage, news); event.From != "back" || event.Relation != relation {
				t.Errorf("%s heard %+v", stage, event)
			}
		}
		if applied := len(neighbours.calls("apply", stage)); applied != 1 {
			t.Errorf("%s was applied %d times", stage, applied)
		}
	}
}

func TestEnvironmentRecoversFromMovingAndFromSicknessUntilItsBudgetIsSpent(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("web", map[string]string{
		"usher.hcl": strings.Replace(oneStage, "{}", "{ repair_attempts = 1 }", 1), "main.nomad.hcl": taskJob{Group: noRestarts}.HCL(),
	})
	r := u.Await(u.Submit("web", nil).ID, "claimed")
	events := u.Events(r.ID)

	allocation, _, err := u.Stack.Nomad().Allocations().Info(onlyAllocation(u, r, "main"), nil)
	if err == nil {
		_, err = u.Stack.Nomad().Allocations().Stop(allocation, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	events.awaitNth(1, "recovered") // A move that was asked for costs nothing.
	events.Await("the loss of its data", func(e event) bool { return e.Data["type"] == "notice" && e.Data["reason"] == "data_lost" })

	fetch(t, u.Get(r.ID).Output("url")+"/sick")
	events.awaitNth(2, "recovered")
	fetch(t, u.Get(r.ID).Output("url")+"/health")

	crashTask(t, u.Get(r.ID).Output("url"))
	if failed := u.Await(r.ID, "failed"); failed.Failure.Reason != "budget_spent" || failed.Failure.Stage != "main" {
		t.Errorf("it failed as %s", failed)
	}
	u.AwaitNoJobs()
}

func TestRepairFalseEndsTheRequestWithTheReason(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("web", map[string]string{"usher.hcl": strings.Replace(oneStage, "{}", "{ repair = false }", 1), "main.nomad.hcl": taskJob{}.HCL()})
	r := u.Await(u.Submit("web", nil).ID, "claimed")
	crashTask(t, r.Output("url"))
	wantMention(t, u.Await(r.ID, "failed").Failure.Detail, "3", "repair = false")
	u.AwaitNoJobs()
}

func TestJobThatAnOperatorStopsIsNotBroughtBack(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("web", taskJob{})
	ids := map[string]bool{u.Submit("web", nil).ID: false, u.Submit("web", nil).ID: true}
	for id, purge := range ids {
		if _, _, err := u.Stack.Nomad().Jobs().Deregister(u.Await(id, "claimed").NomadJobs[0], purge, nil); err != nil {
			t.Fatal(err)
		}
	}
	for id := range ids {
		if r := u.Await(id, "failed"); r.Failure.Reason != "job_stopped" || r.Epoch != 1 {
			t.Errorf("it ended as %s", r)
		}
	}
	u.AwaitNoJobs()
}

func TestTearDownGoesInReverseAndWaitsForTasksToExit(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	jobs := chainJobs()
	jobs[1].Args, jobs[1].Task = []string{"-slow-stop", "10s"}, `kill_timeout = "30s"`
	pushStages(u, "chain", chainBlocks, jobs...)
	r := u.Await(u.Submit("chain", nil).ID, "claimed")
	front, err := strconv.Atoi(strings.TrimSpace(fetch(t, r.Output("url")+"/pid")))
	if err != nil {
		t.Fatal(err)
	}
	events := u.Events(r.ID)

	u.Cancel(r.ID)
	u.AwaitThat(r.ID, "be released", func(now request) bool {
		_, backErr := send(t.Context(), http.MethodGet, "http://"+r.Output("back"), nil)
		if lingers := syscall.Kill(front, 0) == nil; lingers && (now.State != "stopping" || backErr != nil) {
			t.Fatalf("the front end still runs, but the back end gives %v and the request is %s", backErr, now)
		}
		return now.State == "released"
	})

	var order []string
	for _, e := range events.AwaitEnd() {
		if e.Data["state"] == "stopping" && e.Data["type"] == "stage" && e.Data["stage"] != "side" {
			order = append(order, e.Data["stage"].(string)+" "+e.Data["stage_state"].(string))
		}
	}
	if diff := cmp.Diff([]string{"front stopping", "front stopped", "back stopping", "back stopped"}, order); diff != "" {
		t.Error(diff)
	}
}

func TestCleanUpThatNomadRefusesIsFinishedAfterARestart(t *testing.T) {
	t.Parallel()
	nomad := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	u := startUsher(t, usherOptions{Nomad: nomad.URL, Flags: []string{"--takeover", "2s"}})
	starts := filepath.Join(t.TempDir(), "starts")
	u.PushJob("web", taskJob{Args: []string{"-record", starts}})
	r := u.Await(u.Submit("web", nil).ID, "claimed")

	var refused atomic.Int32
	nomad.Intercept(func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		if call.Method != http.MethodDelete {
			next.ServeHTTP(w, call)
			return
		}
		refused.Add(1)
		http.Error(w, "rpc error: no path to region", http.StatusInternalServerError)
	})
	u.Cancel(r.ID)
	teststack.Eventually(t, "stopping is tried again", func() bool { return refused.Load() > 1 })
	if now := u.Get(r.ID); now.State != "stopping" || len(u.Jobs()) != 1 {
		t.Fatalf("with its job still running, the request is %s", now)
	}

	u.Replicas[0].Kill()
	nomad.Intercept(nil)
	u.Replicas[0].Start()
	u.Await(r.ID, "released")
	u.AwaitNoJobs()
	wantStarts(t, starts, 1)
}

// wantStarts reads the file in which the test task records each of its starts.
func wantStarts(t *testing.T, path string, want int) {
	t.Helper()
	text, err := os.ReadFile(path)
	if got := len(strings.Fields(string(text))); got != want {
		t.Errorf("the task started %d times, want %d (%v)", got, want, err)
	}
}
