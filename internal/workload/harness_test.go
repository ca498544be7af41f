package workload

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/health"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

func TestMain(m *testing.M) { teststack.Main(m) }

// startRunner never lists afresh, so a test also shows that events suffice.
func startRunner(t testing.TB, nomad *api.Config, consulConfig *consul.Config) *Runner {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	client, err := jobs.New(jobs.Options{Nomad: nomad, Resync: time.Hour, Logger: quiet})
	must(t, err)
	watcher, err := health.New(health.Options{Consul: consulConfig, Nomad: client.API(), Logger: quiet})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { client.Run(t.Context()) })
	running.Go(func() { watcher.Run(t.Context()) })
	t.Cleanup(running.Wait)
	teststack.Eventually(t, "contact with Nomad", func() bool {
		_, err := client.Index()
		return err == nil
	})
	return New(Options{Jobs: Connect(client), Health: watcher, Installation: "test"})
}

// environment drives a ledger as the engine does. It looks again only when it
// is woken, so a lost wake-up fails the test.
type environment struct {
	*Runner
	t      *testing.T
	nomad  *api.Client
	ledger *Ledger
	woken  chan struct{}
}

func newEnvironment(t *testing.T) *environment {
	t.Helper()
	t.Parallel()
	stack := teststack.Shared(t)
	return environmentOn(t, stack, startRunner(t, stack.NomadConfig(), stack.ConsulConfig()))
}

func environmentOn(t *testing.T, stack *devstack.Stack, runner *Runner) *environment {
	ledger := NewLedger(strings.ToLower(rand.Text()[:12]), "test")
	e := &environment{Runner: runner, t: t, nomad: stack.Nomad(), ledger: &ledger, woken: make(chan struct{}, 1)}
	t.Cleanup(runner.Watch(ledger.Environment, func() {
		select {
		case e.woken <- struct{}{}:
		default:
		}
	}))
	t.Cleanup(func() {
		for _, job := range e.ledger.Jobs {
			_, _, _ = e.nomad.Jobs().Deregister(job.ID, true, &api.WriteOptions{Namespace: job.Namespace})
		}
	})
	return e
}

// serving is a group whose task serves HTTP behind a check. More goes into the group.
func serving(name, args, more string) string {
	return fmt.Sprintf(`group %q {
  network {
    port "http" {}
  }
  service {
    name = "shared-name"
    port = "http"
    check {
      name     = "http"
      type     = "http"
      path     = "/health"
      interval = "1s"
      timeout  = "10s"
    }
  }
  %s
  %s
}`, name, task("main", args, ""), more)
}

func task(name, args, more string) string {
	quoted, _ := json.Marshal(append([]string{}, strings.Fields(args)...))
	return fmt.Sprintf(`task %q {
  driver = "raw_exec"
  config {
    command = "TASK_PROGRAM"
    args    = %s
  }
  %s
}`, name, quoted, more)
}

func bare(name, args, more string) string {
	return fmt.Sprintf("group %q {\n%s\n%s\n}", name, task("main", args, ""), more)
}

// put takes the body of a job block.
func (e *environment) put(stage string, body ...string) {
	e.t.Helper()
	source := "job \"file\" {\n" + strings.Join(body, "\n") + "\n}"
	job, err := e.jobs.(realNomad).Render(e.t.Context(), strings.ReplaceAll(source, "TASK_PROGRAM", teststack.Task(e.t)), nil)
	must(e.t, err)
	must(e.t, e.ledger.Put(stage, workloadOf(e.t, job), nil))
}

func workloadOf(t testing.TB, job *api.Job) stages.Workload {
	data, err := json.Marshal(job)
	must(t, err)
	return stages.Workload{Job: data}
}

// stored returns the ledger as another replica would load it.
func (e *environment) stored() *Ledger { return throughJSON(e.t, e.ledger) }

func (e *environment) trySync() error {
	for e.ledger = e.stored(); ; {
		if err := e.Sync(e.t.Context(), e.ledger); !errors.Is(err, ErrCommitFirst) {
			return err
		}
	}
}

func (e *environment) sync() {
	e.t.Helper()
	must(e.t, e.trySync())
}

func (e *environment) whenWoken(what string, look func(context.Context) (done bool, last any)) {
	e.t.Helper()
	deadline := time.After(teststack.Patience)
	for {
		done, last := look(e.t.Context())
		if done {
			return
		}
		select {
		case <-e.woken:
		case <-deadline:
			e.t.Fatalf("never saw %s; last: %+v", what, last)
		}
	}
}

func (e *environment) await(stage, what string, want func(Observation) bool) (seen Observation) {
	e.t.Helper()
	e.whenWoken(stage+" "+what, func(ctx context.Context) (bool, any) {
		var err error
		seen, err = e.Observe(ctx, e.ledger, stage)
		e.ledger.Remember(stage, seen)
		must(e.t, e.Promote(ctx, e.ledger, stage, seen.Canaries))
		return err == nil && want(seen), []any{seen, err}
	})
	return seen
}

func (e *environment) healthy(stage string) Observation {
	e.t.Helper()
	seen := e.await(stage, "healthy", func(o Observation) bool { return o.State == stages.StageHealthy || o.Failure != nil })
	if seen.Failure != nil {
		e.t.Fatalf("%s: %v %q", seen.Failure.Reason, seen.Failure, seen.Failure.Logs)
	}
	return seen
}

func (e *environment) start(stage string, body ...string) Observation {
	e.t.Helper()
	e.put(stage, body...)
	e.sync()
	return e.healthy(stage)
}

func (e *environment) fails(stage, reason, detail string) failure.Failure {
	e.t.Helper()
	seen := e.await(stage, "fail", func(o Observation) bool { return o.Failure != nil })
	if f := seen.Failure; f.Reason != reason || f.Stage != stage || !strings.Contains(f.Detail, detail) {
		e.t.Fatalf("got %s: %v; want %s with %q", f.Reason, f, reason, detail)
	}
	return *seen.Failure
}

func (e *environment) remove(stage string) {
	e.t.Helper()
	e.ledger.Remove(stage)
	e.sync()
	e.gone(stage)
}

func (e *environment) gone(stage string) {
	e.t.Helper()
	e.whenWoken(stage+" gone", func(ctx context.Context) (bool, any) {
		exit, err := e.Exit(ctx, e.ledger, stage)
		if len(exit.Emptied) > 0 {
			e.ledger.Purge(exit.Emptied...)
			e.sync()
			exit, err = e.Exit(ctx, e.ledger, stage)
		}
		return exit.Done, []any{exit, err}
	})
}

func (e *environment) repair(stage string) {
	e.t.Helper()
	seen, err := e.Observe(e.t.Context(), e.ledger, stage)
	must(e.t, err)
	for _, in := range seen.Instances {
		if in.Condition != Healthy {
			e.ledger.Condemn(stage, in.ID)
		}
	}
	e.sync()
}

func (e *environment) inNomad(id string) *api.Job {
	e.t.Helper()
	job, _, err := e.nomad.Jobs().Info(id, nil)
	if err != nil && !strings.Contains(err.Error(), "404") {
		e.t.Fatal(err)
	}
	return job
}

func address(seen Observation) string {
	return seen.Services["http"].(map[string]any)["address"].(string)
}

// get gives "" if the task does not answer, as when it is told to exit.
func get(t *testing.T, address, path string) string {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	must(t, err)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return strings.TrimSpace(string(body))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
