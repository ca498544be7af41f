package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// forEver keeps the fixture's timers from firing when it is opened.
const forEver = "876000h"

func shellJob(kind, script string) string {
	return fmt.Sprintf(`job "main" {
  type = %q
  group "main" {
    network {
      port "http" {}
    }
    task "main" {
      driver       = "raw_exec"
      kill_timeout = "30s"
      config {
        command = "/bin/sh"
        args    = ["-c", %q]
      }
    }
  }
}`, kind, script)
}

// writeFormatFixture makes every kind of record, and a request in every state.
func writeFormatFixture(t *testing.T, dir string) {
	if err := os.Mkdir(dir, 0o750); err != nil {
		t.Fatalf("%v; a fixture is never written again", err)
	}
	stack := teststack.Start(t, devstack.Options{Meta: map[string]string{"connect.sidecar_image": "none", "connect.gateway_image": "none"}})
	u := startUsher(t, usherOptions{Name: "fixture", Stack: stack, Flags: []string{"--gateway-listen", teststack.Ports(t).Addr(0)}})
	module := new(probe).serve(u)
	pushFixtureTemplates(u)
	for _, command := range []string{
		"queue pause paused", "template tag app:1 stable", "template retract app:2 --reason broken",
		"webhook add chat " + module.url, "token rotate",
		"team set lab --guaranteed memory_mb=1000 --limit gpu=8", "team set vision --parent lab --member anon* --group research --weight 2",
		"registry set rack-1 address/se/skane/lund", "registry set rack-1 capability/display/height 1080",
		`registry set rack-1 position {"lat":55.7,"lon":13.2}`, `registry value put motd "hello"`, "registry members add admins ann bob",
	} {
		u.MustCLI(strings.Fields(command)...)
	}
	u.MustCLI("schedule", "add", "once", "short", "--cron", "0 0 1 1 * 2099", "--time-zone", "Europe/Berlin")
	guarded := u.AddReplica("--jwt-secret", jwtSecret, "--gateway-listen", teststack.Ports(t).Addr(0))
	u.Via(guarded).As(operatorToken()).MustCLI("invite", "app", "--seats", "3", "--expires", "720h")
	guarded.Stop()
	u.Call(http.MethodPut, "/queue/settings/keep_ended", object{"value": forEver}).OK()
	u.Call(http.MethodPost, "/pools/windows", object{"template": "light", "size": 3, "from": "2126-01-01T09:00:00Z", "until": "2126-01-01T10:00:00Z"}).OK()

	paths := []string{
		"/job", "/job?parent=array", "/job?parent=waiting-array", "/queue", "/queue/settings", "/approvals", "/graph", "/modules/probe", "/webhooks", "/audit", "/pools", "/schedules",
		"/teams", "/usage?by=template&from=2020-01-01",
		"/templates", "/templates/app:stable", "/templates/app/log", "/templates/light",
		"/registry/entries/rack-1", "/registry/values/motd", "/registry/sets/admins", "/registry?q=address/se",
	}
	for _, name := range makeFixtureRequests(u) {
		paths = append(paths, "/job/"+name+"?reveal=true", "/job/"+name+"/timeline")
	}
	answers := formatFixture{}
	for _, path := range paths {
		var answer any
		u.Call(http.MethodGet, path, nil).OK().Into(&answer)
		answers[path] = answer
	}
	u.Replicas[0].Stop()

	backup := filepath.Join(t.TempDir(), "backup")
	u.MustCLI("backup", backup)
	for name, read := range map[string]func() ([]byte, error){
		"backup.jsonl": func() ([]byte, error) { return os.ReadFile(backup) },
		"answers.json": func() ([]byte, error) { return json.Marshal(answers) },
	} {
		text, err := read()
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(string(text), module.url, elsewhere)), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func pushFixtureTemplates(u *installation) {
	job := func(name, kind, script, blocks string) {
		u.Push(name, map[string]string{
			"usher.hcl":      "template \"test\" {}\nstage \"job\" \"main\" { file = \"main.nomad.hcl\" }\n" + blocks,
			"main.nomad.hcl": shellJob(kind, script),
		})
	}
	for range 2 {
		job("app", "service", "exec sleep 600", `
stage "secret" "key" {}
stage "route" "door" { to = stage.main.services.http }
output "url" { value = stage.door.url }
output "key" { value = stage.key.current }
lease { max = "`+forEver+`" }`)
	}
	for n := range 2 {
		job("drowsy", "service", fmt.Sprint("exec sleep 60", n), `
stage "secret" "key" {}
stage "route" "door" { to = stage.main.services.http }
output "url" { value = stage.door.url }
output "key" { value = stage.key.current }
lease { max_sleep = "`+forEver+`" }`)
	}
	job("stubborn", "service", "trap '' INT TERM; sleep 60", "")
	job("long", "batch", "exec sleep 600", "")
	job("short", "batch", "echo done; echo 7 >$USHER_RESULT", "")
	job("broken", "batch", "echo why >&2; exit 3", "")
	pushStages(u, "light", `
input "note" { default = "" }
stage "secret" "key" {}
stage "approval" "gate" {
  when   = input.note != ""
  groups = ["ops"]
  title  = "Allow ${input.note}"
}`)
	u.Push("paused", map[string]string{"usher.hcl": `template "test" { import = ["light:1"] }`})
	pushStages(u, "pooled", "stage \"secret\" \"key\" {}\npool { size = 1 }")
	pushStages(u, "user", "input \"of\" { type = string }\nstage \"shared\" \"other\" { request = input.of }")
}

// makeFixtureRequests returns their names.
func makeFixtureRequests(u *installation) (names []string) {
	for _, want := range []struct {
		name, state string
		body        object
	}{
		{"claimed", "claimed", object{"template": "app:stable", "labels": object{"team": "a"}, "priority": 70}},
		{"changing", "claimed", object{"template": "light"}},
		{"shared", "claimed", object{"template": "light"}},
		{"dependant", "claimed", object{"template": "user", "inputs": object{"of": "shared"}}},
		{"pending", "pending", object{"template": "user", "inputs": object{"of": "nobody"}}},
		{"starting", "starting", object{"template": "long"}},
		{"completed", "completed", object{"template": "short"}},
		{"failed", "failed", object{"template": "broken"}},
		{"asleep", "claimed", object{"template": "drowsy"}},
		{"released", "claimed", object{"template": "light"}},
		{"paused", "waiting", object{"template": "paused"}},
		{"later", "waiting", object{"template": "light", "not_before": "2126-01-01T00:00:00Z", "max_wait": "1h"}},
		{"unapproved", "waiting", object{"template": "light", "inputs": object{"note": "this"}}},
		{"array", "failed", object{"template": "broken", "each": []object{{}, {}}}},
		{"waiting-array", "waiting", object{"template": "paused", "each": []object{{}, {}, {}}, "max_running": 2}},
		{"follower", "waiting", object{"template": "short", "after": []string{"waiting-array"}, "time_limit": "1h"}},
		{"stopping", "claimed", object{"template": "stubborn"}},
	} {
		want.body["name"], names = want.name, append(names, want.name)
		u.Await(u.Call(http.MethodPost, "/job", want.body, "Idempotency-Key", want.name).Request().ID, want.state)
	}
	u.Release("released")
	u.MustCLI("sleep", "asleep")
	u.MustCLI("rollout", "drowsy:1", "--yes")
	u.AwaitStage("starting", "main", "running")
	awaitTask(u, "unapproved", "create")
	u.Call(http.MethodPatch, "/job/changing", object{"inputs": object{"note": "first"}}).OK()
	awaitTask(u, "changing", "create")
	u.Call(http.MethodPatch, "/job/changing", object{"inputs": object{"note": "second"}}).OK()
	u.Cancel("stopping")
	u.AwaitThat("stopping", "wait for its task", func(r request) bool { return strings.Contains(r.Reason, "exit") })
	return names
}
