package workload

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

const inherited = `
meta { tier = "first" }
constraint {
  attribute = "${attr.kernel.name}"
  operator  = "is_set"
}
affinity {
  attribute = "${node.datacenter}"
  value     = "dc1"
  weight    = 10
}
spread { attribute = "${node.datacenter}" }
update { auto_revert = true }`

func TestLaterStagesLeaveEarlierAllocationsAlone(t *testing.T) {
	e := newEnvironment(t)
	first := e.start("a", inherited, serving("a", "", ""))
	pid := get(t, address(first), "/pid")
	second := e.start("b", `meta { tier = "second" }`, serving("b", "", ""))

	if got := e.ledger.LiveIDs(); len(got) != 1 {
		t.Fatalf("jobs = %v, want one", got)
	}
	if a, b := get(t, address(first), "/env/NOMAD_META_tier"), get(t, address(second), "/env/NOMAD_META_tier"); a != "first" || b != "second" {
		t.Errorf("meta = %q and %q", a, b)
	}
	e.remove("b")
	if now := e.healthy("a"); !slices.Equal(now.Allocations, first.Allocations) || pid == "" || get(t, address(now), "/pid") != pid {
		t.Errorf("the first stage was disturbed: %v, then %v", first.Allocations, now.Allocations)
	}
	id := e.ledger.LiveIDs()[0]
	e.remove("a")
	if e.inNomad(id) != nil {
		t.Error("the emptied job is still in Nomad")
	}
}

func TestExitWaitsForTheTasksToExit(t *testing.T) {
	e := newEnvironment(t)
	gate, runs := filepath.Join(t.TempDir(), "gate"), filepath.Join(t.TempDir(), "runs")
	seen := e.start("a", `group "a" {`, task("main", "-stop-gate "+gate+" -record "+runs, `kill_timeout = "30s"`), "}")
	teststack.Eventually(t, "the task being ready for a signal", func() bool {
		_, err := os.Stat(runs)
		return err == nil
	})
	e.ledger.Remove("a")
	e.sync()
	teststack.Eventually(t, "the task being told to stop", func() bool {
		alloc, _, err := e.nomad.Allocations().Info(seen.Allocations[0], nil)
		return err == nil && alloc.DesiredStatus == "stop"
	})
	if exit, err := e.Exit(t.Context(), e.ledger, "a"); exit.Done || len(exit.Emptied) > 0 || len(exit.Nodes) != 1 || err != nil {
		t.Fatalf("Exit = %+v, %v while the task runs", exit, err)
	}
	must(t, os.WriteFile(gate, nil, 0o600))
	e.gone("a")
}

func TestARefusedStageDoesNotWedgeItsJob(t *testing.T) {
	for _, bad := range []string{"a", "z"} {
		t.Run(bad, func(t *testing.T) {
			e := newEnvironment(t)
			e.put("good", serving("good", "", ""))
			e.put(bad, bare("bad", "", "count = -1"))
			if f, ok := errors.AsType[*failure.Failure](e.trySync()); !ok || f.Stage != bad {
				t.Fatalf("Sync = %v, want a failure of %s", f, bad)
			}
			e.fails(bad, failure.InvalidJob, "negative")
			e.healthy("good")
			e.remove(bad)
			e.remove("good")
		})
	}
}

func TestARefusedUpdateLeavesTheEarlierVersionRunning(t *testing.T) {
	e := newEnvironment(t)
	before := e.start("a", serving("a", "", ""))
	e.put("a", serving("a", "", "count = -1"))
	if e.trySync() == nil {
		t.Fatal("Nomad took a negative count")
	}
	if after := e.start("a", serving("a", "", "")); !slices.Equal(after.Allocations, before.Allocations) {
		t.Errorf("allocations %v became %v", before.Allocations, after.Allocations)
	}
}

func TestAStageInAMissingNamespaceFailsAndCanBeRemoved(t *testing.T) {
	e := newEnvironment(t)
	e.put("a", `namespace = "nowhere"`, bare("a", "", ""))
	if e.trySync() == nil {
		t.Fatal("Nomad took the job")
	}
	e.fails("a", failure.InvalidJob, "nowhere")
	e.remove("a")
}

func TestASuccessorAdoptsWhatWasNeverRecorded(t *testing.T) {
	e := newEnvironment(t)
	runs := filepath.Join(t.TempDir(), "runs")
	e.put("service", serving("service", "", ""))
	e.put("batch", `type = "batch"`, bare("batch", "-exit 0 -record "+runs, ""))
	intent := e.stored()
	e.sync()
	before := e.healthy("service")
	e.healthy("batch")

	e.ledger = intent
	e.sync()
	if after := e.healthy("service"); !slices.Equal(after.Allocations, before.Allocations) {
		t.Errorf("allocations %v became %v", before.Allocations, after.Allocations)
	}
	if codes := e.healthy("batch").ExitCodes; len(codes) != 1 || codes["main"] != 0 {
		t.Errorf("exit codes = %v", codes)
	}
	evals, _, err := e.nomad.Jobs().Evaluations(e.ledger.Stages["batch"].Job, nil)
	must(t, err)
	// Another test changes the node's meta, for which Nomad evaluates every job on it.
	evals = slices.DeleteFunc(evals, func(eval *api.Evaluation) bool { return eval.TriggeredBy == "node-update" })
	if recorded, _ := os.ReadFile(runs); len(strings.Fields(string(recorded))) != 1 || len(evals) != 1 {
		t.Errorf("the batch job ran as %q, with %d evaluations", recorded, len(evals))
	}
}

func TestAStaleReplicaCannotOverwriteItsSuccessorsJob(t *testing.T) {
	e := newEnvironment(t)
	e.put("a", bare("a", "", "count = 0"))
	stale := e.stored()
	e.sync()
	e.start("b", bare("b", "", "count = 0"))

	if err := e.Sync(t.Context(), stale); !errors.Is(err, ErrCommitFirst) {
		t.Fatalf("Sync = %v, want ErrCommitFirst", err)
	}
	if groups := e.inNomad(e.ledger.LiveIDs()[0]).TaskGroups; len(groups) != 2 {
		t.Errorf("the job has %d groups, want 2", len(groups))
	}
}

func TestAJobThatAnOperatorEndedIsNotBroughtBack(t *testing.T) {
	for name, purge := range map[string]bool{"stopped": false, "purged": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnvironment(t)
			e.start("a", serving("a", "", ""))
			id := e.ledger.LiveIDs()[0]
			_, _, err := e.nomad.Jobs().Deregister(id, purge, nil)
			must(t, err)
			e.fails("a", failure.JobStopped, id)

			e.put("b", bare("b", "", ""))
			e.sync()
			e.fails("b", failure.JobStopped, id)
			if job := e.inNomad(id); job != nil && !*job.Stop {
				t.Error("the job runs again")
			}
			e.remove("b")
			e.remove("a")
			if e.inNomad(id) != nil {
				t.Error("the job is still in Nomad")
			}
		})
	}
}

func TestDriftIsFoundAndForcedBack(t *testing.T) {
	e := newEnvironment(t)
	e.put("b", serving("b", "", "count = 0"))
	e.start("a", serving("a", "", ""))
	drift := func(stage string) []string {
		fields, err := e.Drift(t.Context(), e.ledger, stage)
		must(t, err)
		return fields
	}
	job := e.inNomad(e.ledger.LiveIDs()[0])
	job.TaskGroups[0].Count = new(0)
	_, _, err := e.nomad.Jobs().Register(job, nil)
	must(t, err)
	if a, b := drift("a"), drift("b"); !slices.Equal(a, []string{"Group[a].Count"}) || b != nil {
		t.Fatalf("drift = %q and %q", a, b)
	}
	e.ledger.Force("a")
	e.sync()
	e.healthy("a")
	if left := drift("a"); left != nil {
		t.Errorf("drift after Force = %q", left)
	}
}

func TestAnUpdateIsJudgedByItsOwnAllocations(t *testing.T) {
	for name, update := range map[string]string{"rolling": "", "canary": "canary = 1"} {
		t.Run(name, func(t *testing.T) {
			e := newEnvironment(t)
			version := func(v string) string {
				return serving("a", "", "meta { v = \""+v+"\" }\nupdate {\nmin_healthy_time = \"10ms\"\n"+update+"\n}")
			}
			e.start("a", version("1"))
			seen := e.start("a", version("2"))
			if v := get(t, address(seen), "/env/NOMAD_META_v"); v != "2" || len(seen.Allocations) != 1 {
				t.Errorf("healthy with version %q and allocations %v", v, seen.Allocations)
			}
		})
	}
}

func TestACrashingUpdateCanBeRolledBackAndBlocksNoOtherStage(t *testing.T) {
	e := newEnvironment(t)
	const fragile = "restart { attempts = 0 }"
	e.start("a", serving("a", "", fragile))
	e.put("a", serving("a", "-exit 3", fragile))
	e.sync()
	e.fails("a", failure.CrashLoop, "3")
	e.start("b", serving("b", "", ""))
	e.start("a", serving("a", "", fragile))
}

func TestAHigherCountKeepsTheInstancesThatRun(t *testing.T) {
	e := newEnvironment(t)
	before := e.start("a", serving("a", "", ""))
	e.put("a", serving("a", "", "count = 2"))
	e.sync()
	after := e.await("a", "healthy", func(o Observation) bool {
		if !o.Serving {
			t.Errorf("not serving: %+v", o)
		}
		return o.State == stages.StageHealthy
	})
	instances := after.Services["http"].(map[string]any)["instances"].([]any)
	if len(instances) != 2 || after.Allocations[0] != before.Allocations[0] || address(after) != address(before) {
		t.Errorf("before: %+v\nafter: %+v", before, after)
	}
}

func TestAStageWhoseRewriteWouldReplaceAnotherGetsAJobOfItsOwn(t *testing.T) {
	e := newEnvironment(t)
	key := "key_" + e.ledger.Environment
	setMeta := func(value *string) {
		_, err := e.nomad.Nodes().Meta().Apply(&api.NodeMetaApplyRequest{Meta: map[string]*string{key: value}}, nil)
		must(t, err)
		teststack.Eventually(t, "the node's new meta", func() bool {
			return deref(e.jobs.Node(teststack.Shared(t).NomadServer.NodeID)).Meta[key] == deref(value)
		})
	}
	setMeta(new("yes"))
	first := e.start("a", serving("a", "", "constraint {\nattribute = \"${meta."+key+"}\"\nvalue = \"yes\"\n}"))
	setMeta(nil) // Nomad leaves the allocation where it is until its job is registered again.

	e.start("b", serving("b", "", ""))
	if now := e.healthy("a"); len(e.ledger.LiveIDs()) != 2 || !slices.Equal(now.Allocations, first.Allocations) {
		t.Errorf("in jobs %v, allocations %v became %v", e.ledger.LiveIDs(), first.Allocations, now.Allocations)
	}
	e.remove("b")
	e.remove("a")
}
