//go:build twin

package e2e

import (
	"slices"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
)

const (
	checkRestart = "check_restart { limit = 3 }"
	// Without a grace that outlasts the restart's delay and a first check, Nomad restarts the task again.
	checkRestartOnce = "check_restart {\n limit = 3\n grace = \"40s\"\n}"
	// Nomad replaces an allocation that is cut off after this delay, which is 30 s by default.
	replaceSoon = "\nreschedule {\n delay = \"5s\"\n}"
	// helpers are a task that prepares, one that runs beside the main task, and one that follows it.
	helpers = `
task "before" {
  driver = "raw_exec"
  lifecycle { hook = "prestart" }
  config {
    command = "@TASK@"
    args    = ["-boot", "1s", "-exit", "0"]
  }
}
task "beside" {
  driver = "raw_exec"
  lifecycle {
    hook    = "prestart"
    sidecar = true
  }
  config {
    command = "@TASK@"
    args    = ["-port="]
  }
}` + poststart
	poststart = `
task "after" {
  driver = "raw_exec"
  lifecycle { hook = "poststart" }
  config {
    command = "@TASK@"
    args    = ["-boot", "6s", "-exit", "0"]
  }
}`
)

func templateBlock(data string) string {
	return "template {\n destination = \"local/setting\"\n splay = \"1s\"\n data = <<EOT\n" + data + "\nEOT\n}"
}

// consulTwinCases begins with those that take longest.
func consulTwinCases() []twinCase {
	return slices.Concat(moveCases(), consulAgentCases(), []twinCase{
		{
			name: "ConsulKeyEdited", job: taskJob{Task: templateBlock(`{{ key "twin/setting" }}`)}, templates: withAndWithoutRepair,
			prepare: (*twins).editConsulKey, event: restartFourTimes((*twins).editConsulKey), keeps: keepsAllocation,
		},
		{name: "NomadClientRestarted", placement: onOwnNode, event: (*twins).restartNomadClient, keeps: keepsProcess},
		{
			name: "NodeCutOff", job: taskJob{Group: `max_client_disconnect = "1h"`}, placement: onOwnNode,
			event: cutNodeOff((*twins).outwaitChecks), keeps: keepsProcess,
		},
		{
			name: "NodeCutOffAndReplaced", job: taskJob{Group: `max_client_disconnect = "1h"` + replaceSoon}, placement: onOwnNodeWithRoom,
			event: cutNodeOff((*twins).awaitReplacements), keeps: keepsProcess,
		},
	}, checkCases(), startCases(), askedForCases())
}

func nomadTwinCases() []twinCase {
	return append(checkCases(), []twinCase{
		{
			name: "VariableEdited", job: taskJob{Task: templateBlock(`{{ with nomadVar "twin/setting" }}{{ .value }}{{ end }}`)},
			templates: withAndWithoutRepair,
			prepare:   (*twins).editVariable, event: restartFourTimes((*twins).editVariable), keeps: keepsAllocation,
		},
		{name: "NomadClientRestarted", placement: onOwnNode, event: (*twins).restartNomadClient, keeps: keepsProcess},
		{
			name: "NodeCutOffAndReplaced", job: taskJob{Group: "disconnect {\n lost_after = \"1h\"\n reconcile = \"keep_original\"\n}" + replaceSoon},
			placement: onOwnNodeWithRoom, event: cutNodeOff((*twins).awaitReplacements), keeps: keepsProcess,
		},
		{
			name: "NodeCutOffAndNotReplaced", job: taskJob{Group: "disconnect {\n lost_after = \"1h\"\n replace = false\n}"},
			placement: onOwnNodeWithRoom, event: cutNodeOff((*twins).outwaitChecks), keeps: keepsProcess,
		},
	}...)
}

// askedForCases are an operator's commands, repeated well past the repair budget.
func askedForCases() []twinCase {
	cases := []twinCase{
		{name: "TaskRestarted", job: taskJob{Group: helpers}, event: restartFourTimes((*twins).restartMainTask), keeps: keepsAllocation},
		{name: "AllTasksRestarted", job: taskJob{Group: helpers}, event: restartFourTimes((*twins).restartAllTasks), keeps: keepsAllocation},
		{name: "TaskSignalled", event: (*twins).signalTask, keeps: keepsProcess},
		{name: "AllocationStopped", event: restartFourTimes((*twins).stopAllocation), keeps: keepsNothing},
		{
			name: "StickyAllocationStopped", job: taskJob{Group: "ephemeral_disk { sticky = true }"},
			event: restartFourTimes((*twins).stopAllocation), keeps: keepsData,
		},
	}
	for i := range cases {
		cases[i].templates = withAndWithoutRepair
	}
	return cases
}

// checkCases are troubles that the job's own blocks deal with.
func checkCases() []twinCase {
	return []twinCase{
		{name: "OneFailedCheck", event: (*twins).failOneCheck, keeps: keepsProcess},
		{name: "OneFailedCheckOfThree", job: taskJob{Check: checkRestart}, event: (*twins).failOneCheck, keeps: keepsProcess},
		{name: "CheckRestart", job: taskJob{Check: checkRestartOnce}, event: (*twins).failChecksUntilRestart, keeps: keepsAllocation},
		{name: "Crash", event: (*twins).crashTask, keeps: keepsAllocation},
	}
}

// startCases are jobs that a deployment calls healthy, though something in them fails or ends.
func startCases() []twinCase {
	sick := []string{"-sick"}
	return []twinCase{
		{
			name: "HealthByTaskStates", job: taskJob{Args: sick, Group: `update { health_check = "task_states" }`}, sick: true,
			event: (*twins).awaitFailedChecks, keeps: keepsProcess,
		},
		{
			name: "IgnoredCheck", job: taskJob{Args: sick, Check: `on_update = "ignore"`}, sick: true,
			event: (*twins).awaitFailedChecks, keeps: keepsProcess,
		},
		{name: "PoststartEndsWell", job: taskJob{Group: poststart}, event: wantExits("after", 1), keeps: keepsProcess},
		{
			name: "FourFailedStarts", job: taskJob{Args: []string{"-failures", "4"}, Group: "restart {\n attempts = 5\n delay = \"2s\"\n}"},
			event: wantRestarts(4), keeps: keepsProcess,
		},
		{
			name: "OneFailedStartAndTheDefaultDelay", job: taskJob{Args: []string{"-failures", "1"}, Group: "restart { attempts = 2 }"},
			event: wantRestarts(1), keeps: keepsProcess,
		},
	}
}

func consulAgentCases() []twinCase {
	stop, kill := (*devstack.Server).Stop, (*devstack.Server).Kill
	cases := []twinCase{
		{name: "ConsulAgentRestarted", event: restartConsulAgent(stop, 0)},
		{name: "ConsulAgentKilled", event: restartConsulAgent(kill, 0)},
		{name: "ConsulAgentStoppedForAMinute", event: restartConsulAgent(stop, time.Minute)},
		{name: "ConsulAgentKilledForAMinute", event: restartConsulAgent(kill, time.Minute)},
		{name: "SecondConsulDatacenterAway", client: devstack.ClientOptions{ConsulDatacenter: "far"}, event: restartConsulAgent(kill, time.Minute)},
	}
	for i := range cases {
		cases[i].placement, cases[i].keeps = onOwnNode, keepsProcess
	}
	return cases
}

func moveCases() []twinCase {
	return []twinCase{
		{name: "Drain", stages: 4, templates: withAndWithoutRepair, placement: onOwnNodeWithRoom, event: (*twins).drainNode, keeps: keepsNothing},
		{
			name: "DrainWithMigration", job: taskJob{Group: "ephemeral_disk {\n sticky = true\n migrate = true\n}"},
			stages: 4, templates: withAndWithoutRepair, placement: onOwnNodeWithRoom, event: (*twins).drainNode, keeps: keepsData,
		},
		{
			name: "DrainWithNowhereToGo", stage: `place_timeout = "` + shortPlaceTimeout.String() + `"`,
			templates: withAndWithoutRepair, placement: onOwnNode, event: (*twins).drainNodeForAWhile, keeps: keepsNothing,
		},
		{
			name: "NodeLost", stages: 4, templates: []string{"repair_attempts = 1"}, placement: onOwnNodeWithRoom,
			event: (*twins).loseNode, keeps: keepsNothing,
		},
	}
}
