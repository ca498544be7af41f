package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// onOneSmallNode runs tests one after another on a private node of 1000 MB,
// each with an installation of its own.
func onOneSmallNode(t *testing.T, tests map[string]func(*testing.T, *installation)) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{MemoryMB: 1000, NoConsul: true})
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			u := startUsher(t, usherOptions{Stack: stack})
			teststack.Eventually(t, "Usher sees that the test before has left the node empty", func() bool { return u.room("").Used.MemoryMB == 0 })
			t.Cleanup(func() {
				for _, r := range u.Replicas {
					r.Kill()
				}
				u.purgeJobs()
			})
			test(t, u)
		})
	}
}

// sized is a service that needs no Consul.
func sized(name string, memoryMB int, args ...string) taskJob {
	return taskJob{Name: name, MemoryMB: memoryMB, Provider: "nomad", Args: args}
}

func (u *installation) pushInTwoStages(name string, first, second taskJob, blocks ...string) {
	u.t.Helper()
	u.Push(name, map[string]string{"first.nomad.hcl": first.HCL(), "second.nomad.hcl": second.HCL(), "usher.hcl": `
		template "test" {}
		stage "job" "first" { file = "first.nomad.hcl" }
		stage "job" "second" {
		  file  = "second.nomad.hcl"
		  after = [stage.first]
		}
		` + strings.Join(blocks, "\n")})
}

// setRule changes a setting of the waiting list; name may end in ?owner= or ?template=.
func (u *installation) setRule(name string, value any) {
	u.t.Helper()
	u.Call(http.MethodPut, "/queue/settings/"+name, object{"value": value}).OK()
}

func (u *installation) awaitHeldUp(id, reason string) request {
	u.t.Helper()
	return u.AwaitThat(id, "wait because: "+reason, func(r request) bool {
		return r.State == "waiting" && strings.Contains(r.Reason, reason)
	})
}

type clusterRoom struct {
	Used, Other struct {
		MemoryMB int `json:"memory_mb"`
	}
	Fit struct{ Now, Empty int }
}

func (u *installation) room(template string) (room clusterRoom) {
	u.t.Helper()
	u.Call(http.MethodGet, "/queue/capacity?template="+template, nil).OK().Into(&room)
	return room
}

// requestTimes is the part of a request that says when.
type requestTimes struct {
	ETA       *int      `json:"eta_seconds"`
	Created   time.Time `json:"created_at"`
	Admitted  time.Time `json:"admitted_at"`
	Claimed   time.Time `json:"claimed_at"`
	Expires   time.Time `json:"expires_at"`
	IdleUntil time.Time `json:"idle_at"`
	Ended     time.Time `json:"ended_at"`
}

func (u *installation) timesOf(id string) (times requestTimes) {
	u.t.Helper()
	u.Call(http.MethodGet, "/job/"+id, nil).OK().Into(&times)
	return times
}

// runOtherWork runs a job that Usher knows nothing of, and returns what stops it.
func (u *installation) runOtherWork(job taskJob) (stop func()) {
	u.t.Helper()
	jobs := u.Stack.Nomad().Jobs()
	parsed, err := jobs.ParseHCL(strings.ReplaceAll(job.HCL(), "@TASK@", teststack.Task(u.t)), true)
	if err == nil {
		_, _, err = jobs.Register(parsed, nil)
	}
	if err != nil {
		u.t.Fatal(err)
	}
	stop = func() { _, _, _ = jobs.Deregister(*parsed.ID, true, nil) }
	u.t.Cleanup(stop)
	teststack.Eventually(u.t, "Usher counts the other work", func() bool { return u.room("").Other.MemoryMB >= job.MemoryMB })
	return stop
}

// blockedJobs counts the jobs that wait in Nomad for a place.
func (u *installation) blockedJobs() int {
	u.t.Helper()
	evaluations, _, err := u.Stack.Nomad().Evaluations().List(&nomad.QueryOptions{Filter: `Status == "blocked"`})
	if err != nil {
		u.t.Fatal(err)
	}
	return len(slices.DeleteFunc(u.Jobs(), func(job *nomad.JobListStub) bool {
		return !slices.ContainsFunc(evaluations, func(e *nomad.Evaluation) bool { return e.JobID == job.ID })
	}))
}

func TestAFullClusterServesTheListInOrder(t *testing.T) {
	onOneSmallNode(t, map[string]func(*testing.T, *installation){
		"with room for two and a half, eight go two at a time": eightGoTwoAtATime,
		"other work is counted, and its end wakes the list":    otherWorkIsCounted,
	})
}

func eightGoTwoAtATime(t *testing.T, u *installation) {
	u.AddReplica()
	u.pushInTwoStages("pair", sized("first", 200), sized("second", 200))
	var ids []string
	for i := range 8 {
		ids = append(ids, u.Via(u.Replicas[i%2]).Submit("pair", nil).ID)
	}
	for len(ids) > 0 {
		for _, id := range ids[:2] {
			if r := u.Await(id, "claimed"); r.Epoch != 1 {
				t.Errorf("it had to start over: %s", r)
			}
		}
		for i, id := range ids[2:] {
			if r := u.awaitHeldUp(id, "needs 200 MB"); r.Position != i+1 {
				t.Fatalf("want position %d: %s", i+1, r)
			}
		}
		if jobs := u.Jobs(); len(jobs) != 2 {
			t.Fatalf("Nomad has %d jobs, want 2", len(jobs))
		}
		u.Cancel(ids[0])
		u.Release(ids[1])
		u.Await(ids[0], "released")
		ids = ids[2:]
	}
}

func otherWorkIsCounted(t *testing.T, u *installation) {
	// Its prestart task takes turns with the main one, so it holds 700 MB.
	other := sized("other", 700)
	other.Group = `task "prepare" {
	  driver = "raw_exec"
	  lifecycle { hook = "prestart" }
	  resources { memory = 250 }
	  config {
	    command = "@TASK@"
	    args    = ["-exit", "0"]
	  }
	}`
	stop := u.runOtherWork(other)
	u.PushJob("half", sized("main", 512))
	u.PushJob("tenth", sized("main", 100))
	if fit := u.room("tenth").Fit; fit.Now != 3 || fit.Empty != 10 {
		t.Errorf("fit: %+v", fit)
	}
	if got := u.MustCLI("queue", "capacity", "half"); !strings.Contains(got, "0 now, 1 in an empty cluster") {
		t.Errorf("usher queue capacity says:\n%s", got)
	}
	id := u.Submit("half", nil).ID
	u.awaitHeldUp(id, "needs 512 MB; the largest free slot is 300 MB")
	if eta := u.timesOf(id).ETA; eta != nil {
		t.Errorf("an estimate of %d s has no basis", *eta)
	}
	stop()
	u.Await(id, "claimed")
}

func TestAFullClusterStarvesNobody(t *testing.T) {
	onOneSmallNode(t, map[string]func(*testing.T, *installation){
		"small requests pass a large one only for the stated time":   passingEnds,
		"a newcomer is at most second":                               newcomerIsAtMostSecond,
		"of two half-placed environments the younger gives way":      youngerGivesWay,
		"one whose room was taken before it began goes back at once": roomIsTakenBeforeItBegins,
	})
}

func passingEnds(t *testing.T, u *installation) {
	u.PushJob("small", sized("main", 200))
	u.PushJob("large", sized("main", 900))
	holder := u.Await(u.Submit("small", nil).ID, "claimed").ID
	large := u.Submit("large", nil).ID
	u.awaitHeldUp(large, "needs 900 MB") // A pass counts only once its size is known.
	passer := u.Await(u.Submit("small", nil).ID, "claimed").ID

	u.setRule("pass_for", "1s")
	u.awaitHeldUp(large, "room is being kept for it")
	late := u.Submit("small", nil).ID
	u.awaitHeldUp(late, "kept for an earlier request")
	u.Release(holder)
	u.Cancel(passer)
	u.Await(large, "claimed")
	u.awaitHeldUp(late, "needs 200 MB; the largest free slot is 100 MB")
}

func newcomerIsAtMostSecond(t *testing.T, u *installation) {
	u.PushJob("half", sized("main", 500), `lease { max = "1h" }`)
	var ids []string
	for range 502 {
		ids = append(ids, u.Post(object{"template": "half", "owner": "hog"}).ID)
	}
	u.Await(ids[0], "claimed")
	u.Await(ids[1], "claimed")
	newcomer := u.Post(object{"template": "half", "owner": "newcomer"})
	if newcomer.Position < 1 || newcomer.Position > 2 {
		t.Fatalf("the newcomer is at position %d", newcomer.Position)
	}
	// Two leases end every hour.
	for id, hours := range map[string]float64{newcomer.ID: 1, ids[501]: 251} {
		teststack.Eventually(t, fmt.Sprintf("a start is estimated in %v hours", hours), func() bool {
			eta := u.timesOf(id).ETA
			return eta != nil && float64(*eta) > 0.9*3600*hours && float64(*eta) < 1.1*3600*hours
		})
	}
	u.Cancel(ids[0])
	u.Cancel(ids[1])
	u.Await(newcomer.ID, "claimed")
	u.Await(ids[2], "claimed")
}

func youngerGivesWay(t *testing.T, u *installation) {
	gate := filepath.Join(t.TempDir(), "gate")
	u.pushInTwoStages("pair", sized("first", 200, "-gate", gate), sized("second", 200))
	older := u.AwaitStage(u.Submit("pair", nil).ID, "first", "placed", "running").ID
	younger := u.AwaitStage(u.Submit("pair", nil).ID, "first", "placed", "running").ID
	u.runOtherWork(sized("other", 500))
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}

	if r := u.Await(older, "claimed"); r.Epoch != 1 {
		t.Errorf("the older one started over: %s", r)
	}
	if r := u.Await(younger, "waiting"); r.Position != 1 {
		t.Errorf("the younger one lost its place: %s", r)
	}
	u.Cancel(older)
	u.Await(younger, "claimed")
}

func roomIsTakenBeforeItBegins(t *testing.T, u *installation) {
	u.setRule("pass_for", "1h") // One that had started something would keep it for that long.
	u.Push("large", map[string]string{"large.nomad.hcl": sized("main", 900).HCL(), "usher.hcl": `
		template "test" {}
		stage "secret" "key" {}
		stage "approval" "ok" {
		  groups = ["qa"]
		  after  = [stage.key]
		}
		stage "job" "main" {
		  file  = "large.nomad.hcl"
		  after = [stage.ok]
		}`})
	large := u.Submit("large", nil).ID
	awaitTask(u, large, "create")
	stop := u.runOtherWork(sized("other", 500))
	u.MustCLI("approve", large)
	if r := u.awaitHeldUp(large, "needs 900 MB"); r.Epoch != 1 || r.Position != 1 {
		t.Errorf("it should be back in its place: %s", r)
	}
	stop()
	u.Await(large, "claimed")
}

func TestANewNodeWakesTheListAndKeptRoomIsNotGivenAway(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Stack: teststack.Start(t, devstack.Options{MemoryMB: 500, NoConsul: true})})
	u.setRule("pass_for", "0s")
	u.PushJob("small", sized("main", 100))
	u.PushJob("medium", sized("main", 600))
	u.PushJob("large", sized("main", 950))
	medium := u.Submit("medium", nil).ID
	u.awaitHeldUp(medium, "no node could ever hold it: it needs 600 MB and the largest has 500 MB")
	if _, err := u.Stack.AddClient(t.Context(), devstack.ClientOptions{MemoryMB: 1000}); err != nil {
		t.Fatal(err)
	}
	bigNode := u.Allocations(u.Await(medium, "claimed"))[0].NodeID

	// Left alone, Nomad would put the small job on the big node, which is fuller.
	large := u.Submit("large", nil).ID
	u.awaitHeldUp(large, "room is being kept for it")
	if u.Allocations(u.Await(u.Submit("small", nil).ID, "claimed"))[0].NodeID == bigNode {
		t.Fatal("the small request took the room that was being kept")
	}
	u.Cancel(medium)
	u.Await(large, "claimed")
}
