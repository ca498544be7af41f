package workload

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

const httpPort = "network {\nport \"http\" {}\n}"

func TestEveryWayOfDeclaringAServiceGivesItsAddress(t *testing.T) {
	const check = "check {\ntype = \"tcp\"\ninterval = \"1s\"\ntimeout = \"1s\"\n}"
	service := func(lines ...string) string {
		return "service {\nport = \"http\"\n" + strings.Join(lines, "\n") + "\n}"
	}
	for name, c := range map[string]struct{ group, task, wantName string }{
		"no service":             {group: httpPort},
		"unnamed, in the group":  {group: httpPort + "\n" + service(check), wantName: "JOB-g"},
		"in a task, no check":    {group: httpPort, task: service(`name = "${JOB}-${TASK}"`), wantName: "JOB-main"},
		"named on the node":      {group: httpPort + "\n" + service(`name = "n${NOMAD_ALLOC_INDEX}"`), wantName: "n0"},
		"network in the task":    {task: "resources {\n" + httpPort + "\n}\n" + service(`name = "old"`, check), wantName: "old"},
		"Nomad's, with a check":  {group: httpPort + "\n" + service(`name = "own"`, `provider = "nomad"`, check), wantName: "own"},
		"Nomad's, in a task":     {group: httpPort, task: service(`name = "own"`, `provider = "nomad"`, check), wantName: "own"},
		"Nomad's, with no check": {group: httpPort + "\n" + service(`name = "own"`, `provider = "nomad"`), wantName: "own"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnvironment(t)
			seen := e.start("a", `group "g" {`, c.group, task("main", "", c.task), "}")
			// Without a check, nothing says that a healthy task is listening yet.
			teststack.Eventually(t, "an answer at "+address(seen), func() bool { return get(t, address(seen), "/pid") != "" })
			if got := get(t, address(seen), "/env/NOMAD_ALLOC_ID"); got != seen.Allocations[0] {
				t.Errorf("%s is allocation %q, want %s", address(seen), got, seen.Allocations[0])
			}
			want := strings.Replace(c.wantName, "JOB", e.ledger.LiveIDs()[0], 1)
			if got := seen.Services["http"].(map[string]any)["name"]; got != want {
				t.Errorf("name = %q, want %q", got, want)
			}
		})
	}
}

func TestTasksThatAreMeantToExitDoNotCountAsCrashes(t *testing.T) {
	e := newEnvironment(t)
	hook := func(name string) string { return task(name, "-exit 0", `lifecycle { hook = "`+name+`" }`) }
	e.start("a", serving("a", "", hook("prestart")+"\n"+hook("poststart")+"\n"+hook("poststop")))
	e.remove("a")
}

// startOf is when an allocation's main task last began.
func (e *environment) startOf(allocation string) time.Time {
	e.t.Helper()
	alloc, _, err := e.nomad.Allocations().Info(allocation, nil)
	must(e.t, err)
	return deref(alloc.TaskStates["main"]).StartedAt
}

func TestFailuresAreReportedWithTheirEvidence(t *testing.T) {
	const quick = "restart {\nattempts = 3\ndelay = \"100ms\"\n}"
	for name, c := range map[string]struct{ body, reason, detail, log string }{
		"exit at once":    {bare("g", "-exit 3 -complain boom", ""), failure.CrashLoop, "Exit Code: 3", "boom"},
		"exit with zero":  {serving("g", "-exit 0", ""), failure.CrashLoop, "Exit Code: 0", ""},
		"quick restarts":  {serving("g", "-exit 3", quick), failure.CrashLoop, "Exit Code: 3", ""},
		"prestart fails":  {bare("g", "", task("init", "-exit 4 -say why", `lifecycle { hook = "prestart" }`)), failure.CrashLoop, `"init"`, "why"},
		"batch":           {"type = \"batch\"\n" + bare("g", "-exit 5", ""), failure.BatchFailed, "Exit Code: 5", ""},
		"missing program": {strings.Replace(bare("g", "", ""), "TASK_PROGRAM", "/no/such", 1), failure.DriverError, "/no/such", ""},
		"full":            {"group \"g\" {\n" + task("main", "", "resources { memory = 900000 }") + "\n}", failure.NoRoom, "memory", ""},
		"constraint":      {bare("g", "", "constraint {\nattribute = \"${meta.gpu}\"\nvalue = \"yes\"\n}"), failure.NoMatchingNode, "${meta.gpu} = yes", ""},
		"datacenter":      {"datacenters = [\"moon\"]\n" + bare("g", "", ""), failure.NoMatchingNode, "moon", ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnvironment(t)
			e.put("a", c.body)
			e.sync()
			e.await("a", "fail", func(o Observation) bool {
				// Without a check, a task is healthy once it has run for a while, and word of its exit can take as long.
				if o.State == stages.StageHealthy && (name != "exit at once" || time.Since(e.startOf(o.Allocations[0])) < proving) {
					t.Errorf("healthy before it failed: %+v", o)
				}
				return o.Failure != nil
			})
			// Nomad may write a task's last words later than a failure waits for them.
			teststack.Eventually(t, "a failure with the line "+c.log, func() bool {
				f := e.fails("a", c.reason, c.detail)
				return c.log == "" || slices.Contains(f.Logs, c.log)
			})
			e.remove("a")
		})
	}
}

func TestAReplicaThatStartsLateSeesWhyAStageIsNotPlaced(t *testing.T) {
	e := newEnvironment(t)
	e.put("a", `datacenters = ["moon"]`, bare("a", "", ""))
	e.sync()
	e.fails("a", failure.NoMatchingNode, "moon")

	stack := teststack.Shared(t)
	late := startRunner(t, stack.NomadConfig(), stack.ConsulConfig())
	teststack.Eventually(t, "the failure", func() bool {
		seen, _ := late.Observe(t.Context(), e.ledger, "a")
		return seen.Failure != nil && seen.Failure.Reason == failure.NoMatchingNode
	})
}

func TestRepairReplacesWhatIsBroken(t *testing.T) {
	const noRestart = "restart { attempts = 0 }\n"
	const settled = "update { max_parallel = 0 }\n"
	const late = "reschedule { delay = \"1h\" }\n" // so that only Usher can have asked
	for name, c := range map[string]struct {
		more, harm string
		want       Condition
	}{
		"unhealthy":                  {"", "/sick", Failing},
		"waiting to restart":         {"", "/exit?code=1", Restarting},
		"failed during a deployment": {noRestart + late, "/exit?code=1", Failed},
		"failed later":               {noRestart + late + settled, "/exit?code=1", Failed},
		"never rescheduled":          {noRestart + settled + "reschedule {\nattempts = 0\nunlimited = false\n}", "/exit?code=1", Failed},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnvironment(t)
			before := e.start("a", serving("a", "", "count = 2\n"+c.more))
			broken := get(t, address(before), "/env/NOMAD_ALLOC_ID")
			get(t, address(before), c.harm)
			seen := e.await("a", "broken", func(o Observation) bool {
				return slices.ContainsFunc(o.Instances, func(in Instance) bool { return in.Condition == c.want })
			})
			if calls := seen.Traffic["http"].(map[string]any)["instances"].([]any); !seen.Serving || len(calls) != 1 {
				t.Errorf("the other instance alone should get calls, but %v do", calls)
			}
			e.repair("a")
			kept := slices.DeleteFunc(e.healthy("a").Allocations, func(id string) bool { return !slices.Contains(before.Allocations, id) })
			if len(kept) != 1 || kept[0] == broken {
				t.Errorf("of %v, %s was broken, and %v are left", before.Allocations, broken, kept)
			}
		})
	}
}

func TestAnOutageIsAnErrorAndNotAnObservation(t *testing.T) {
	t.Parallel()
	stack := teststack.Shared(t)
	nomadProxy, consulProxy := teststack.Proxy(t, stack.NomadAddr), teststack.Proxy(t, stack.ConsulAddr)
	nomad, consul := stack.NomadConfig(), stack.ConsulConfig()
	nomad.Address, consul.Address = nomadProxy.URL, consulProxy.URL
	e := environmentOn(t, stack, startRunner(t, nomad, consul))
	e.put("plain", bare("plain", "", ""))
	e.start("a", serving("a", "", ""))

	for _, proxy := range []*teststack.FaultProxy{nomadProxy, consulProxy} {
		proxy.Down()
		e.whenWoken("an error", func(ctx context.Context) (bool, any) {
			seen, err := e.Observe(ctx, e.ledger, "a")
			if _, verdict := errors.AsType[*failure.Failure](err); verdict || err == nil && seen.State != stages.StageHealthy {
				t.Fatalf("Observe = %+v, %v", seen, err)
			}
			return err != nil, seen
		})
		if proxy == consulProxy {
			e.healthy("plain")
		}
		proxy.Up()
		e.healthy("a")
	}
}

func TestLogsAreTailedAndFollowed(t *testing.T) {
	e := newEnvironment(t)
	seen := e.start("a", serving("a", "-say one -complain ignored", ""))
	get(t, address(seen), "/say?text=two")
	teststack.Eventually(t, "both lines", func() bool { return slices.Contains(e.Evidence(t.Context(), e.ledger, "a"), "two") })

	var got []string
	enough := errors.New("enough")
	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	err := e.Logs(ctx, e.ledger, LogOptions{Stdout: true, Follow: true, Tail: 1}, func(line Line) error {
		if got = append(got, line.Stage+"/"+line.Task+"/"+line.Stream+": "+line.Text); len(got) == 2 {
			return enough
		}
		get(t, address(seen), "/say?text=three")
		return nil
	})
	if want := []string{"a/main/stdout: two", "a/main/stdout: three"}; !errors.Is(err, enough) || !slices.Equal(got, want) {
		t.Errorf("Logs = %q, %v; want %q", got, err, want)
	}
}
