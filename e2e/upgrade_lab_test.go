//go:build upgrade

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

// pushLab stores a template of a secret, a module's resource, two jobs and a route.
func pushLab(up *upgrade, name string) {
	job := func(name string, vars ...string) taskJob {
		return taskJob{
			Name: name, Vars: append(vars, "record", "gate"), Args: []string{"-record", "${var.record}", "-gate", "${var.gate}"},
			// With this migrate block, no replica makes a version for an allocation that Nomad has overlooked.
			Group: "update { min_healthy_time = \"1s\" }\nmigrate { min_healthy_time = \"4m\" }",
		}
	}
	pushStages(up.installation, name, fmt.Sprintf(`
		input "name" { default = "" }
		input "greeting" { default = "hello" }
		input "back_gate" { default = "" }
		input "front_gate" { default = "" }
		stage "secret" "key" {}
		stage "probe" "thing" { value = input.name }
		stage "job" "back" {
			file = "back.nomad.hcl"
			vars = { record = %q, gate = input.back_gate, key = stage.key.current, thing = stage.thing.value }
		}
		stage "job" "front" {
			file = "front.nomad.hcl"
			vars = { record = %q, gate = input.front_gate, greeting = input.greeting, back = stage.back.services.http.address }
		}
		stage "route" "door" { to = stage.front.services.http }
		output "door" { value = stage.door.address }
		output "back" { value = "http://${stage.back.services.http.address}" }
		output "key" { value = stage.key.current }`, up.recordOf("${input.name}-back"), up.recordOf("${input.name}-front")),
		job("back", "key", "thing"), job("front", "greeting", "back"))
}

func submitLab(up *upgrade, template, name string, inputs object) (id string) {
	inputs["name"] = name
	return up.Post(object{"template": template, "name": name, "inputs": inputs}).ID
}

// wantServing waits for a lab's claim, and checks its route on every running replica, and its secret.
func (up *upgrade) wantServing(u *installation, id, greeting string) {
	u.t.Helper()
	wantFirstEpoch(u.t, u.Await(id, "claimed"))
	r := u.Call(http.MethodGet, "/job/"+id+"?reveal=true", nil).Request()
	if key := fetch(u.t, r.Output("back")+"/env/key"); key == "" || key != r.Output("key") {
		u.t.Errorf("the task has the secret %q: %s", key, r)
	}
	for version, gateway := range up.gateways {
		if slices.Contains(u.Replicas, up.replicas[version]) {
			teststack.Eventually(u.t, "the "+version+" gateway says "+greeting, func() bool {
				return gateway.get(u.t, r.Output("door"), "/env/greeting") == greeting
			})
		}
	}
}

// releaseLab checks that the module made one resource for a lab, and is told to destroy that one.
func (up *upgrade) releaseLab(u *installation, id string) {
	u.t.Helper()
	name := u.Release(id).Name
	destroyed := slices.ContainsFunc(up.module.calls("destroy", ""), func(h heard) bool { return string(h.State) == `"`+name+`"` })
	if made := countResources(up.module, id); made != 1 || !destroyed {
		u.t.Errorf("the module made %d resources, want 1; it was given its state to destroy: %t", made, destroyed)
	}
}

// newCountingModule keeps its value as its state, so a call without a state makes a new resource.
func newCountingModule() *probe {
	return &probe{onApply: func(call stages.Call) stages.Result {
		result := echoValue(call)
		result.State = json.RawMessage(`"` + configValue(call) + `"`)
		return result
	}}
}

// countResources counts what the module has made for a request, or with "" for all.
func countResources(module *probe, id string) int {
	return len(slices.DeleteFunc(module.calls("apply", ""), func(h heard) bool { return h.State != nil || id != "" && h.Request.ID != id }))
}

func wantFirstEpoch(t testing.TB, r request) {
	t.Helper()
	if r.Epoch != 1 {
		t.Errorf("the request started over: %s", r)
	}
}

func (up *upgrade) gateOf(task string) string   { return filepath.Join(up.dir, task+".gate") }
func (up *upgrade) recordOf(task string) string { return filepath.Join(up.dir, task+".starts") }

// readStarts returns the allocation of each start that a task has recorded.
func readStarts(path string) []string {
	text, _ := os.ReadFile(path) // There is no file before the first start.
	return strings.Fields(string(text))
}

func (up *upgrade) awaitStarts(task string, n int) {
	up.t.Helper()
	teststack.Eventually(up.t, fmt.Sprintf("%s has started %d times", task, n), func() bool { return len(readStarts(up.recordOf(task))) >= n })
}

func (up *upgrade) wantStarts(t *testing.T, byTask map[string]int) {
	t.Helper()
	for task, want := range byTask {
		if starts := readStarts(up.recordOf(task)); len(starts) != want {
			t.Errorf("%s started in the allocations %v, want %d starts", task, starts, want)
		}
	}
}
