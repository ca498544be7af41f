package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

const needsAGPU = "constraint {\n attribute = \"${meta.gpu}\"\n value = \"yes\"\n}"

// pushTimed stores a template of one stage that has these attributes.
func pushTimed(u *installation, name, job, attributes string) {
	u.Push(name, map[string]string{
		"main.nomad.hcl": job,
		"usher.hcl":      "template \"test\" {}\nstage \"job\" \"main\" {\n file = \"main.nomad.hcl\"\n" + attributes + "\n}",
	})
}

// hookTask is a task for a group that runs the test task at a point of its lifecycle.
func hookTask(hook string, args ...string) string {
	quoted, _ := json.Marshal(args)
	return fmt.Sprintf("task %q {\ndriver = \"raw_exec\"\nlifecycle { hook = %[1]q }\nconfig {\ncommand = \"@TASK@\"\nargs = %s\n}\n}", hook, quoted)
}

func awaitReason(u *installation, id, text string) request {
	u.t.Helper()
	return u.AwaitThat(id, "give the reason "+text, func(r request) bool { return strings.Contains(r.Reason, text) })
}

// awaitFailure returns the log lines that came with the failure.
func awaitFailure(u *installation, id, reason, detail string) []string {
	u.t.Helper()
	r := u.Await(id, "failed")
	if f := r.Failure; f == nil || f.Class != "permanent" || f.Reason != reason || !strings.Contains(f.Detail, detail) {
		u.t.Fatalf("want a permanent %s with %q: %s", reason, detail, r)
	}
	var evidence struct{ Failure struct{ Logs []string } }
	if err := json.Unmarshal(r.Raw, &evidence); err != nil {
		u.t.Fatal(err)
	}
	return evidence.Failure.Logs
}

func awaitStartOver(u *installation, id, class, reason string) {
	u.t.Helper()
	u.Events(id).Await(class+" for "+reason, func(e event) bool {
		f, _ := e.Data["failure"].(object)
		return f["class"] == class && f["reason"] == reason
	})
}

// Where no deadline is set it is five minutes, which is longer than a test waits.
func TestAPermanentFailureEndsTheRequestWithItsEvidence(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	crash := []string{"-complain", "last words", "-exit", "3"}
	cases := map[string]struct{ job, attributes, reason, detail, log string }{
		"missing-program": {job: taskJob{Command: "/no/such/program"}.HCL(), reason: "driver_error", detail: "/no/such/program"},
		"crash":           {job: taskJob{Args: crash}.HCL(), reason: "crash_loop", detail: "Exit Code: 3", log: "last words"},
		"batch":           {job: taskJob{Args: crash, Batch: true}.HCL(), reason: "batch_failed", detail: "Exit Code: 3", log: "last words"},
		"crash-with-no-service": {
			job:    strings.Replace(taskJob{Args: crash, Batch: true}.HCL(), `"batch"`, `"service"`, 1),
			reason: "crash_loop", detail: "Exit Code: 3", log: "last words",
		},
		"late-failure-of-a-poststart-task": {
			job:    taskJob{Group: `update { min_healthy_time = "1m" }` + "\n" + hookTask("poststart", "-boot", "3s", "-complain", "cannot seed", "-exit", "1")}.HCL(),
			reason: "crash_loop", detail: `"poststart" exited`, log: "cannot seed",
		},
		"check-without-output": {
			job:        strings.Replace(taskJob{Args: []string{"-say", "listening"}}.HCL(), `interval = "1s"`, `interval = "10000h"`, 1),
			attributes: `health_timeout = "25s"`, reason: "health_timeout", detail: `check "http" is critical (no output`, log: "listening",
		},
	}
	ids := map[string]string{}
	for name, c := range cases {
		pushTimed(u, name, c.job, c.attributes)
		ids[name] = u.Submit(name, nil).ID
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if logs := awaitFailure(u.In(t), ids[name], c.reason, c.detail); c.log != "" && !slices.Contains(logs, c.log) {
				t.Errorf("logs = %q, want %q", logs, c.log)
			}
			for _, e := range u.In(t).Events(ids[name]).AwaitEnd() {
				if e.Data["state"] == "claimed" {
					t.Fatalf("it was claimed before it failed: %s", e.Text)
				}
			}
		})
	}
	u.AwaitNoJobs()
	if result := u.CLI("submit", "crash"); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, "last words") {
		t.Errorf("usher submit should fail and show the log: %+v", result)
	}
}

func TestAJobThatNomadRefusesFailsItsRequest(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	job := strings.Replace(taskJob{Vars: []string{"space"}}.HCL(), `type = "service"`, `namespace = var.space`, 1)
	u.Push("anywhere", map[string]string{"main.nomad.hcl": job, "usher.hcl": `
template "test" {}
input "space" {
  type    = string
  default = "default"
}
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { space = input.space }
}`})
	awaitFailure(u, u.Submit("anywhere", object{"space": "nowhere"}).ID, "invalid_job", "nowhere")
}

func TestARequestThatNoNodeMatchesNamesTheConstraintAndHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("gpu", taskJob{Group: needsAGPU})
	u.PushJob("web", taskJob{})
	head := awaitReason(u, u.Submit("gpu", nil).ID, "${meta.gpu}")
	u.Await(u.Submit("web", nil).ID, "claimed")
	if head = u.Get(head.ID); head.Position != 1 || len(u.Jobs()) != 1 {
		t.Errorf("it should keep its place and have no job: %s", head)
	}

	u.PushJob("impatient", taskJob{Group: needsAGPU}, `on_failure "no_matching_node" { class = "permanent" }`)
	awaitFailure(u, u.Submit("impatient", nil).ID, "no_matching_node", "${meta.gpu}")
}

// The subtests take turns on one small cluster, with room for one request.
func TestFailuresOnASmallCluster(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{MemoryMB: 100})
	shared := startUsher(t, usherOptions{Stack: stack})
	shared.PushJob("web", taskJob{MemoryMB: 60})
	for _, c := range []struct {
		name string
		test func(*testing.T, *installation, string)
	}{
		{"a request pauses when its room is taken and goes on when it is back", pausesForRoom},
		{"a preempted request starts over at the front", restartsAtTheFront},
		{"a request that restarts keeps its room through the pause", keepsItsRoom},
		{"a rule sends a request to the back", requeuesAtTheBack},
		{"a deadline ends an evaluation that stays pending", endsAPendingEvaluation},
	} {
		if !t.Run(c.name, func(t *testing.T) { c.test(t, shared.In(t), filepath.Join(t.TempDir(), "gate")) }) {
			return
		}
		shared.AwaitNoJobs()
	}
}

// runSquatter runs a job that is not Usher's, and returns what purges it.
func runSquatter(t *testing.T, u *installation, priority, memoryMB int) (purge func()) {
	task := nomad.NewTask("main", "raw_exec").SetConfig("command", teststack.Task(t)).Require(&nomad.Resources{MemoryMB: &memoryMB})
	job := nomad.NewServiceJob("squatter", "squatter", "global", priority).AddTaskGroup(nomad.NewTaskGroup("main", 1).AddTask(task))
	if _, _, err := u.Stack.Nomad().Jobs().Register(job, nil); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "the squatter is placed", func() bool { return len(u.Allocations(request{NomadJobs: []string{"squatter"}})) == 1 })
	return func() {
		if _, _, err := u.Stack.Nomad().Jobs().Deregister("squatter", true, nil); err != nil {
			t.Fatal(err)
		}
	}
}

func configureScheduler(t *testing.T, u *installation, config nomad.SchedulerConfiguration) {
	if _, _, err := u.Stack.Nomad().Operator().SchedulerSetConfiguration(&config, nil); err != nil {
		t.Fatal(err)
	}
}

func pausesForRoom(t *testing.T, u *installation, gate string) {
	pushCoreAndUI(u, "two", taskJob{MemoryMB: 20, Args: []string{"-gate", gate}}, taskJob{MemoryMB: 60}, "")
	id := u.AwaitStage(u.Submit("two", nil).ID, "core", "running").ID
	purge := runSquatter(t, u, 50, 60)
	openGate(t, gate)
	paused := u.Await(id, "pending")
	core := u.Allocations(paused, "core")
	if !strings.Contains(paused.Reason, "memory") || len(core) != 1 {
		t.Fatalf("it should name what is short and keep its first stage: %s", paused)
	}
	purge()
	if r := u.Await(id, "claimed"); r.Epoch != 1 || u.Allocations(r, "core")[0].ID != core[0].ID {
		t.Errorf("the pause cost it something: %s", r)
	}
	u.Release(id)
}

func restartsAtTheFront(t *testing.T, u *installation, gate string) {
	configureScheduler(t, u, nomad.SchedulerConfiguration{PreemptionConfig: nomad.PreemptionConfig{ServiceSchedulerEnabled: true}})
	u.PushJob("slow", taskJob{MemoryMB: 60, Args: []string{"-gate", gate}})
	first := u.AwaitStage(u.Submit("slow", nil).ID, "main", "running")
	second := u.Submit("web", nil)
	purge := runSquatter(t, u, 100, 60)
	awaitStartOver(u, first.ID, "restart", "preempted")
	u.AwaitThat(first.ID, "be next", func(r request) bool { return r.State == "waiting" && r.Position == 1 })

	openGate(t, gate)
	purge()
	again := u.Await(first.ID, "claimed")
	if again.Epoch != 2 || again.NomadJobs[0] == first.NomadJobs[0] || u.Get(second.ID).State != "waiting" {
		t.Errorf("it should start over in a new job, ahead of %s: %s", u.Get(second.ID), again)
	}
	u.Release(second.ID)
	u.Release(first.ID)
}

func keepsItsRoom(t *testing.T, u *installation, gate string) {
	u.PushJob("crash", taskJob{MemoryMB: 60, Args: []string{"-gate", gate, "-exit", "3"}, Group: "restart { attempts = 0 }"},
		"on_failure \"crash_loop\" {\n class = \"restart\"\n attempts = 1\n}")
	first := u.AwaitStage(u.Submit("crash", nil).ID, "main", "running")
	second := u.Submit("web", nil)
	openGate(t, gate)
	// Had the second taken the room, the first would wait instead of failing again.
	awaitFailure(u, first.ID, "budget_spent", "Exit Code: 3")
	u.Await(second.ID, "claimed")
	u.Release(second.ID)
}

func requeuesAtTheBack(t *testing.T, u *installation, gate string) {
	u.PushJob("crash", taskJob{MemoryMB: 60, Args: []string{"-gate", gate, "-exit", "3"}}, `on_failure "crash_loop" { class = "requeue" }`)
	first := u.AwaitStage(u.Submit("crash", nil).ID, "main", "running")
	second, third := u.Submit("web", nil), u.Submit("web", nil)
	openGate(t, gate)
	awaitStartOver(u, first.ID, "requeue", "crash_loop")
	u.Await(second.ID, "claimed")
	u.AwaitThat(first.ID, "wait behind the third", func(r request) bool { return r.State == "waiting" && r.Position == 2 })
	for _, r := range []request{first, third, second} {
		u.Release(r.ID)
	}
}

func endsAPendingEvaluation(t *testing.T, u *installation, _ string) {
	configureScheduler(t, u, nomad.SchedulerConfiguration{PauseEvalBroker: true})
	pushTimed(u, "stuck", taskJob{}.HCL(), `place_timeout = "2s"`)
	awaitFailure(u, u.Submit("stuck", nil).ID, "place_timeout", "waiting for Nomad to place")
}

func TestARequestStartsOverWhenItsNodeIsLost(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{NoClient: true, NoConsul: true, FastHeartbeat: true})
	addClient := func() *devstack.Agent {
		client, err := stack.AddClient(t.Context(), devstack.ClientOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return client
	}
	doomed := addClient()
	u := startUsher(t, usherOptions{Stack: stack})
	gate := filepath.Join(t.TempDir(), "gate")
	u.PushJob("slow", taskJob{Provider: "nomad", Args: []string{"-gate", gate}})
	id := u.AwaitStage(u.Submit("slow", nil).ID, "main", "running").ID

	addClient() // Nomad places a replacement in the very step that declares the loss.
	doomed.PowerOff()
	awaitStartOver(u, id, "restart", "node_lost")
	openGate(t, gate)
	if r := u.Await(id, "claimed"); r.Epoch < 2 || len(u.Jobs()) != 1 {
		t.Errorf("it should run once, in a new epoch: %s", r)
	}
}
