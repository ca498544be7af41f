package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestARolloutOutlivesItsReplicaStopsAtABadRevisionAndIsUndone(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	gate := filepath.Join(t.TempDir(), "gate")
	for _, args := range [][]string{{"first"}, {"-gate", gate, "second"}, {"-exit", "3"}} {
		u.PushJob("lab", taskJob{Args: args, Group: "restart {\n attempts = 0\n mode = \"fail\"\n}"})
	}
	requests := []request{u.Submit("lab:1", nil), u.Submit("lab:1", nil)}
	wantAll := func(revision int, says string) {
		t.Helper()
		for _, r := range requests {
			if r = u.Await(r.ID, "claimed"); r.Revision != revision || !strings.Contains(fetch(t, r.Output("url")+"/args"), says) {
				t.Fatalf("it should be on revision %d, and say %q: %s", revision, says, r)
			}
		}
	}
	wantAll(1, "first")

	unanswered := u.CLI("rollout", "lab:2")
	if wantMention(t, unanswered.Stderr, "2 requests, claimed, on lab:1", "update", "give --yes"); unanswered.Code != 1 {
		t.Fatalf("without an answer it exited with %d", unanswered.Code)
	}
	good := strings.TrimSpace(u.MustCLI("rollout", "lab:2", "--batch", "1", "--yes", "--detach"))
	u.AwaitThat(requests[1].ID, "be changing", func(r request) bool { return strings.Contains(r.String(), `"state":"applying"`) })
	wantMention(t, u.MustCLI("rollout", "show", good), "1 changing, 1 pending", requests[1].ID)
	u.Replicas[0].Kill()
	openGate(t, gate)
	u.AddReplica()
	wantMention(t, u.MustCLI("rollout", "follow", good), "is finished: 2 moved.")
	wantAll(2, "second")
	for _, r := range requests {
		if timeline := u.Call(http.MethodGet, "/job/"+r.ID+"/timeline", nil).Body; strings.Count(timeline, `"state":"queued"`) != 1 {
			t.Errorf("it was not changed once: %s", timeline)
		}
	}

	bad := u.CLI("rollout", "lab:3", "--batch", "1", "--yes")
	if wantMention(t, bad.Stdout+bad.Stderr, "is stopped: 1 rolled back, 1 pending.", `stage "main"`, "usher rollout undo"); bad.Code != 1 {
		t.Errorf("a rollout that stopped exited with %d", bad.Code)
	}
	wantAll(2, "second")

	wantMention(t, u.MustCLI("rollout", "undo", good), "is undone: 2 reverted.")
	wantAll(1, "first")
	wantMention(t, u.MustCLI("audit"), "start-rollout", "undo-rollout", "rollout="+good+" undo=true")
}

func tryRollouts(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	lab := func(inputs string) map[string]string { return stageFiles(inputs + "\n" + `stage "secret" "key" {}`) }
	u.Push("lab", lab(""))
	u.Push("lab", lab(`input "image" { default = "lab-2" }`))
	u.Push("lab", lab(`input "region" { type = string }`))
	var requests []request
	for _, class := range []string{"monday", "monday", "friday"} {
		r := u.Post(object{"template": "lab:1", "labels": object{"class": class}})
		requests = append(requests, u.Await(r.ID, "claimed"))
	}
	asleep := requests[0].ID
	u.MustCLI("sleep", asleep)

	sh := u.Terminal(nil)
	wantMention(t, sh.Run(p.Take("--dry-run")), "3 requests would be moved to lab:2.", "1 request, asleep", "is finished: 2 moved.")
	if r := u.Get(asleep); r.State != "asleep" || r.Revision != 2 || u.Get(requests[2].ID).Revision != 1 {
		t.Errorf("only Monday's should have moved, and none have woken: %s", r)
	}
	wantMention(t, sh.Run(p.Take("rollout undo")), "class=monday", "is undone: 2 reverted.")
	wantMention(t, u.CLI("rollout", "lab:3", "--yes").Stderr, `Not moved: input "region" is required`, "--input")
	wantMention(t, sh.Run("echo y | "+p.Take("region=")), "is finished: 3 moved.")
}
