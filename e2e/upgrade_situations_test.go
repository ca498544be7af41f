//go:build upgrade

package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// situation is one way in which an upgrade can find a request. It has been
// submitted, reach brings it into the situation, and finish shows that it carries on.
type situation struct {
	reach  func()
	finish func(t *testing.T, u *installation)
}

func beginSituations(up *upgrade) map[string]situation {
	pushLab(up, "lab")
	situations := map[string]situation{
		"live":              beginLive(up),
		"half-started":      beginHalfStarted(up),
		"waiting":           beginWaiting(up),
		"mid-change":        beginMidChange(up),
		"mid-batch":         beginMidBatch(up),
		"awaiting approval": beginAwaitingApproval(up),
		"pool member":       beginPoolMember(up),
		"without repairs":   beginWithoutRepairs(up),
	}
	for _, s := range situations {
		s.reach()
	}
	return situations
}

// A change registers the job again, which must leave alone the group that it does not reach.
func beginLive(up *upgrade) situation {
	id := submitLab(up, "lab", "live", object{})
	return situation{
		reach: func() { up.Await(id, "claimed") },
		finish: func(t *testing.T, u *installation) {
			up.wantServing(u, id, "hello")
			dryRun(u, id, object{}, map[string]string{"key": "keep", "thing": "keep", "back": "keep", "front": "keep", "door": "keep"})
			up.wantStarts(t, map[string]int{"live-back": 1, "live-front": 1})
			changeTo(u, id, object{"inputs": object{"greeting": "hej"}}, "applied")
			up.wantServing(u, id, "hej")
			up.wantStarts(t, map[string]int{"live-back": 1, "live-front": 2})
			up.releaseLab(u, id)
		},
	}
}

func beginHalfStarted(up *upgrade) situation {
	id := submitLab(up, "lab", "half", object{"back_gate": up.gateOf("half")})
	return situation{
		reach: func() {
			up.AwaitStage(id, "back", "running")
			up.awaitStarts("half-back", 1)
		},
		finish: func(t *testing.T, u *installation) {
			openGate(t, up.gateOf("half"))
			up.wantServing(u, id, "hello")
			up.wantStarts(t, map[string]int{"half-back": 1, "half-front": 1})
			up.releaseLab(u, id)
		},
	}
}

func beginWaiting(up *upgrade) situation {
	pushLab(up, "paused")
	up.MustCLI("queue", "pause", "paused")
	id := submitLab(up, "paused", "waiting", object{})
	return situation{
		reach: func() { up.Await(id, "waiting") },
		finish: func(t *testing.T, u *installation) {
			u.MustCLI("queue", "resume", "paused")
			up.wantServing(u, id, "hello")
			up.wantStarts(t, map[string]int{"waiting-back": 1, "waiting-front": 1})
			up.releaseLab(u, id)
		},
	}
}

func beginMidChange(up *upgrade) situation {
	id := submitLab(up, "lab", "change", object{})
	return situation{
		reach: func() {
			up.Await(id, "claimed")
			up.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"greeting": "hej", "front_gate": up.gateOf("change")}}).OK()
			up.awaitStarts("change-front", 2)
			up.AwaitStage(id, "front", "running")
		},
		finish: func(t *testing.T, u *installation) {
			openGate(t, up.gateOf("change"))
			u.AwaitThat(id, "have its change applied", func(r request) bool {
				var s standing
				return json.Unmarshal(r.Raw, &s) == nil && s.Change != nil && s.Change.State == "applied"
			})
			up.wantServing(u, id, "hej")
			up.wantStarts(t, map[string]int{"change-back": 1, "change-front": 2})
			up.releaseLab(u, id)
		},
	}
}

// One batch has finished, one runs, and one is yet to begin.
func beginMidBatch(up *upgrade) situation {
	batch := func(name string, args ...string) taskJob {
		return taskJob{Name: name, Batch: true, Args: append(args, "-exit", "0", "-record", up.recordOf(name))}
	}
	pushStages(up.installation, "batches", `
		stage "job" "first" { file = "first.nomad.hcl" }
		stage "job" "second" {
			file  = "second.nomad.hcl"
			after = [stage.first]
		}
		stage "job" "third" {
			file  = "third.nomad.hcl"
			after = [stage.second]
		}`, batch("first"), batch("second", "-gate", up.gateOf("second")), batch("third"))
	id := up.Post(object{"template": "batches", "name": "batches"}).ID
	return situation{
		reach: func() {
			up.AwaitStage(id, "second", "running")
			up.awaitStarts("second", 1)
		},
		finish: func(t *testing.T, u *installation) {
			openGate(t, up.gateOf("second"))
			wantFirstEpoch(t, u.Await(id, "completed"))
			up.wantStarts(t, map[string]int{"first": 1, "second": 1, "third": 1})
		},
	}
}

// One request awaits its approval before admission, and one after a stage.
func beginAwaitingApproval(up *upgrade) situation {
	var ids []string
	for name, after := range map[string]string{"asks-first": "", "asks-later": "stage.key"} {
		pushStages(up.installation, name, `stage "secret" "key" {}
			stage "approval" "ok" {
				groups = ["qa"]
				after  = [`+after+`]
			}`)
		ids = append(ids, up.Post(object{"template": name, "name": name}).ID)
	}
	return situation{
		reach: func() {
			for _, id := range ids {
				awaitTask(up.installation, id, "create")
			}
		},
		finish: func(t *testing.T, u *installation) {
			for _, id := range ids {
				u.MustCLI("approve", id)
				wantFirstEpoch(t, u.Await(id, "claimed"))
				if tasks := listTasks(u, "/approvals/"+id); len(tasks) != 1 {
					t.Errorf("the approval was asked for again: %+v", tasks)
				}
			}
		},
	}
}

func beginPoolMember(up *upgrade) situation {
	up.PushJob("warm", taskJob{Args: []string{"-record", up.recordOf("member")}}, "pool { size = 1 }")
	return situation{
		reach: func() { up.awaitPool(1, 1) },
		finish: func(t *testing.T, u *installation) {
			member := readStarts(up.recordOf("member"))
			r := u.Await(u.Submit("warm", nil).ID, "claimed")
			if given := fetch(t, r.Output("url")+"/env/NOMAD_ALLOC_ID"); !slices.Equal(member, []string{given}) {
				t.Errorf("the pool had started %v, and gave out %s", member, given)
			}
			u.awaitPool(1, 1)
			up.wantStarts(t, map[string]int{"member": 2})
		},
	}
}

// The task's restart before the claim must not be taken for a failure after it.
func beginWithoutRepairs(up *upgrade) situation {
	job := taskJob{Args: []string{"-record", up.recordOf("fragile"), "-failures", "1"}, Group: "restart {\nattempts = 5\ndelay = \"1s\"\n}"}
	up.Push("fragile", map[string]string{"usher.hcl": strings.Replace(oneStage, "{}", "{ repair = false }", 1), "main.nomad.hcl": job.HCL()})
	id := up.Post(object{"template": "fragile", "name": "fragile"}).ID
	return situation{
		reach: func() { up.Await(id, "claimed") },
		finish: func(t *testing.T, u *installation) {
			r := u.Await(id, "claimed")
			up.wantStarts(t, map[string]int{"fragile": 2})
			crashTask(t, r.Output("url"))
			wantMention(t, u.Await(id, "failed").Failure.Detail, "repair = false")
		},
	}
}
