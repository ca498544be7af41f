package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// The cases collect garbage or drain the only node, so they take turns on a stack of their own.
func TestBatchVerdictsAreTrue(t *testing.T) {
	t.Parallel()
	for version, options := range map[string]devstack.Options{"older Nomad": {NoConsul: true}, "newer Nomad": {NoConsul: true, NewNomad: true}} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			stack := teststack.Start(t, options)
			for name, test := range map[string]func(*testing.T, *batchRig){
				"a batch whose node is drained starts over":                 startsOverAfterADrain,
				"a batch that an operator stops is not a success":           isStoppedByAnOperator,
				"a success that is collected while Usher is down":           isCollectedUnseen,
				"a batch whose registration was never answered":             isNeverAnswered,
				"a batch whose registration never arrived":                  neverArrives,
				"quick batches under constant collection are all completed": surviveConstantCollection,
			} {
				t.Run(name, func(t *testing.T) {
					proxy := teststack.Proxy(t, stack.NomadAddr)
					u := startUsher(t, usherOptions{Stack: stack, Nomad: proxy.URL, Flags: []string{"--takeover", "2s"}})
					test(t, &batchRig{installation: u, proxy: proxy, gate: filepath.Join(t.TempDir(), "gate"), runs: filepath.Join(t.TempDir(), "runs")})
				})
			}
		})
	}
}

// batchRig runs batches that count their runs and end once a gate is open.
type batchRig struct {
	*installation
	proxy      *teststack.FaultProxy
	gate, runs string
}

func (b *batchRig) push(name string, blocks ...string) {
	b.PushJob(name, taskJob{Batch: true, Args: []string{"-record", b.runs, "-gate", b.gate, "-exit", "0"}}, blocks...)
}

func (b *batchRig) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// awaitRuns waits for what Nomad's "running" does not promise: that the tasks have written down their starts.
func (b *batchRig) awaitRuns(count int) {
	b.t.Helper()
	teststack.Eventually(b.t, "the run is written down", func() bool {
		text, _ := os.ReadFile(b.runs)
		return len(strings.Fields(string(text))) >= count
	})
}

// collect waits until Nomad has collected every job of the installation.
func (b *batchRig) collect() {
	teststack.Eventually(b.t, "Nomad collects the jobs", func() bool {
		b.must(b.Stack.Nomad().System().GarbageCollect())
		jobs, err := b.listJobs(b.t.Context())
		return err == nil && len(jobs) == 0
	})
}

// floodEvents pushes what has happened out of the hundred events that Nomad can replay.
func (b *batchRig) floodEvents() {
	for n := range 110 {
		_, err := b.Stack.Nomad().Nodes().ToggleEligibility(b.Stack.NomadServer.NodeID, n%2 == 1, nil)
		b.must(err)
	}
}

// killAtRegistration kills the replica while it registers a job, which reaches Nomad or not.
func (b *batchRig) killAtRegistration(template string, arrives bool) (id string) {
	submitted, killed := make(chan struct{}), make(chan struct{})
	b.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet || r.URL.Path != "/v1/jobs" {
			next.ServeHTTP(w, r)
			return
		}
		if <-submitted; arrives {
			recordReply(r, next)
		}
		b.Replicas[0].Kill()
		close(killed)
	})
	id = b.Submit(template, nil).ID
	close(submitted)
	select {
	case <-killed:
	case <-time.After(teststack.Patience):
		b.t.Fatal("the job was never registered")
	}
	b.proxy.Intercept(nil)
	return id
}

func startsOverAfterADrain(t *testing.T, b *batchRig) {
	b.push("batch")
	id := b.AwaitStage(b.Submit("batch", nil).ID, "main", "running").ID
	b.awaitRuns(1)
	nodes, node := b.Stack.Nomad().Nodes(), b.Stack.NomadServer.NodeID
	_, err := nodes.UpdateDrain(node, &nomad.DrainSpec{Deadline: -1}, false, nil)
	b.must(err)
	reopen := sync.OnceFunc(func() { _, err = nodes.UpdateDrain(node, nil, true, nil) })
	defer reopen()
	awaitStartOver(b.installation, id, "restart", "node_lost")
	reopen()
	b.must(err)
	openGate(t, b.gate)
	b.Await(id, "completed")
	wantStarts(t, b.runs, 2)
}

func isStoppedByAnOperator(t *testing.T, b *batchRig) {
	b.push("batch")
	for i, purge := range []bool{false, true} {
		r := b.AwaitStage(b.Submit("batch", nil).ID, "main", "running")
		b.awaitRuns(i + 1)
		_, _, err := b.Stack.Nomad().Jobs().Deregister(r.NomadJobs[0], purge, nil)
		b.must(err)
		awaitFailure(b.installation, r.ID, "job_stopped", r.NomadJobs[0])
	}
	wantStarts(t, b.runs, 2)
}

func isCollectedUnseen(t *testing.T, b *batchRig) {
	b.push("once")
	b.push("again", `on_failure "result_unknown" { class = "restart" }`)
	once := b.AwaitStage(b.Submit("once", nil).ID, "main", "running").ID
	again := b.AwaitStage(b.Submit("again", nil).ID, "main", "running").ID
	b.Replicas[0].Kill()
	openGate(t, b.gate)
	b.collect()
	b.floodEvents()
	b.Replicas[0].Start()
	awaitFailure(b.installation, once, "result_unknown", "unknown")
	if r := b.Await(again, "completed"); r.Epoch != 2 {
		t.Errorf("the rule should have started it over: %s", r)
	}
	wantStarts(t, b.runs, 3)
}

func isNeverAnswered(t *testing.T, b *batchRig) {
	b.push("batch")
	openGate(t, b.gate)
	replayed := b.killAtRegistration("batch", true)
	b.collect()
	b.Replicas[0].Start()
	b.Await(replayed, "completed") // Nomad still has the events of its run.
	wantStarts(t, b.runs, 1)

	forgotten := b.killAtRegistration("batch", true)
	b.collect()
	b.floodEvents()
	b.Replicas[0].Start()
	awaitFailure(b.installation, forgotten, "result_unknown", "unknown")
	wantStarts(t, b.runs, 2)
}

func neverArrives(t *testing.T, b *batchRig) {
	b.push("batch")
	openGate(t, b.gate)
	id := b.killAtRegistration("batch", false)
	b.must(b.Stack.Nomad().System().GarbageCollect())
	b.Replicas[0].Start()
	if r := b.Await(id, "completed"); r.Epoch != 1 {
		t.Errorf("it started over: %s", r)
	}
	wantStarts(t, b.runs, 1)
}

func surviveConstantCollection(t *testing.T, b *batchRig) {
	const batches = 20
	done := make(chan struct{})
	var collector sync.WaitGroup
	defer collector.Wait()
	defer close(done)
	collector.Go(func() {
		for range int(teststack.Patience / (100 * time.Millisecond)) {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
				_ = b.Stack.Nomad().System().GarbageCollect()
			}
		}
	})
	ids := map[int]string{}
	for code := range 2 {
		b.PushJob("exit"+strconv.Itoa(code), taskJob{Batch: true, Args: []string{"-record", b.runs, "-exit", strconv.Itoa(code)}})
	}
	for n := range batches {
		ids[n] = b.Submit("exit0", nil).ID
	}
	awaitFailure(b.installation, b.Submit("exit1", nil).ID, "batch_failed", "Exit Code: 1")
	for _, id := range ids {
		b.Await(id, "completed")
	}
	wantStarts(t, b.runs, batches+1)
}
