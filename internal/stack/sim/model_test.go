//go:build twin

package sim

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/health"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
)

// site is a cluster of one node, modelled or real, with what an operator can do to it.
type site struct {
	t       *testing.T
	nomad   workload.Nomad
	runner  *workload.Runner
	ledger  *workload.Ledger
	command string
	// pass lets a moment go by.
	pass                  func()
	restart, move, crash  func(allocation string)
	drain, restore, purge func()
}

// The model is only as good as these make it. Each says what Usher must see, step by step.
var siteScenarios = map[string]func(*site){
	"a service is restarted, moved and updated": func(s *site) {
		first := s.start(app{}, "healthy")
		s.restart(first.ID)
		s.want(s.awaitRestarts(1).ID == first.ID, "a restart keeps the allocation")
		s.move(first.ID)
		second := s.awaitAnother(first)
		s.put(app{Uses: "something new"})
		s.awaitAnother(second)
	},
	"a crash is restarted in place, and the next is given up on": func(s *site) {
		first := s.start(app{Restarts: new(1)}, "healthy")
		s.crash(first.ID)
		s.want(s.awaitRestarts(1).ID == first.ID, "the allocation stays")
		s.crash(first.ID)
		s.await("failed crash_loop")
		s.ledger.Condemn("a", first.ID) // Its deployment is in the way, or has just ended.
		s.awaitAnother(first)
	},
	"a service that exits at once fails": func(s *site) { s.start(app{Fault: "exit"}, "restarting crash_loop") },
	"a service waits for its drained node": func(s *site) {
		first := s.start(app{}, "healthy")
		s.drain()
		s.await("no_matching_node")
		s.restore()
		s.awaitAnother(first)
	},
	"a service that is too large finds no room": func(s *site) { s.start(app{Memory: 2 * nodeMB}, "no_room") },
	"a purged service is not brought back": func(s *site) {
		s.start(app{}, "healthy")
		s.purge()
		s.await("job_stopped")
	},
	"a batch succeeds": func(s *site) { s.start(app{Batch: true}, "healthy") },
	"a batch fails":    func(s *site) { s.start(app{Batch: true, Fault: "exit"}, "failed batch_failed") },
	"a drained batch is cut off, and not placed again": func(s *site) {
		s.start(app{Batch: true, Boot: "1h"}, "running")
		s.drain()
		s.await("failed node_lost")
		s.restore()
	},
}

func TestTheModelIsNomadsTwin(t *testing.T) {
	stack := teststack.Start(t, devstack.Options{MemoryMB: nodeMB})
	nomad := connectSite(t, stack)
	for name, scenario := range siteScenarios {
		t.Run("model/"+name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { modelSite().play(t, "e", scenario) }) })
		t.Run("real/"+name, func(t *testing.T) { nomad.play(t, strings.ToLower(rand.Text()[:12]), scenario) })
	}
}

func modelSite() *site {
	c := newCluster(1)
	v := newView(c)
	s := &site{nomad: v, runner: workload.New(workload.Options{Jobs: v, Health: checks{v}}), command: "task"}
	s.pass = func() {
		time.Sleep(50 * time.Millisecond)
		for c.advance(); v.behind(); {
			v.hear()
		}
	}
	s.restart, s.move = func(id string) { c.restart(v.find(id)) }, func(id string) { c.move(v.find(id)) }
	s.crash = func(id string) { c.exit(v.find(id), 137) }
	s.drain, s.restore, s.purge = func() { c.drain(0) }, func() { c.restore(0) }, func() { c.deregister(s.ledger.LiveIDs()[0], true) }
	return s
}

func connectSite(t *testing.T, stack *devstack.Stack) *site {
	quiet := slog.New(slog.DiscardHandler)
	client := must(jobs.New(jobs.Options{Nomad: stack.NomadConfig(), Logger: quiet}))
	watcher := must(health.New(health.Options{Consul: stack.ConsulConfig(), Logger: quiet}))
	var running sync.WaitGroup
	running.Go(func() { client.Run(t.Context()) })
	running.Go(func() { watcher.Run(t.Context()) })
	t.Cleanup(running.Wait)

	nomad, node := stack.Nomad(), stack.NomadServer.NodeID
	s := &site{nomad: workload.Connect(client), command: teststack.Task(t), pass: func() { time.Sleep(50 * time.Millisecond) }}
	s.runner = workload.New(workload.Options{Jobs: s.nomad, Health: watcher})
	// A check can pass before the node calls the task running, and until then the node neither restarts nor signals it.
	awaitRunning := func(id string) *api.Allocation {
		teststack.Eventually(s.t, "Nomad calls the allocation running", func() bool {
			alloc, _, err := nomad.Allocations().Info(id, nil)
			return err == nil && alloc.ClientStatus == api.AllocClientStatusRunning
		})
		return &api.Allocation{ID: id}
	}
	s.restart = func(id string) { s.must(nomad.Allocations().Restart(awaitRunning(id), "", nil)) }
	s.move = func(id string) { must(nomad.Allocations().Stop(&api.Allocation{ID: id}, nil)) }
	s.crash = func(id string) { s.must(nomad.Allocations().Signal(awaitRunning(id), nil, "", "SIGKILL")) }
	s.drain = func() { must(nomad.Nodes().UpdateDrain(node, &api.DrainSpec{Deadline: -1}, false, nil)) }
	s.restore = func() { must(nomad.Nodes().UpdateDrain(node, nil, true, nil)) }
	s.purge = func() { s.must(client.Purge(t.Context(), "", s.ledger.LiveIDs()[0])) }
	return s
}

func (s *site) play(t *testing.T, environment string, scenario func(*site)) {
	s.t, s.ledger = t, new(workload.NewLedger(environment, "test"))
	defer func() {
		for _, id := range s.ledger.LiveIDs() {
			s.must(s.nomad.Purge(context.Background(), "", id))
		}
	}()
	scenario(s)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) want(holds bool, what string) {
	s.t.Helper()
	if !holds {
		s.t.Error(what)
	}
}

func (s *site) put(a app) { s.must(s.ledger.Put("a", *a.workload("a", s.command), nil)) }

func (s *site) start(a app, want string) workload.Instance {
	s.put(a)
	return s.await(want)
}

// await takes an observation in a few words: its instance's condition, and its failure's reason.
func (s *site) await(want string) workload.Instance {
	s.t.Helper()
	return s.awaitThat(want, func(workload.Instance) bool { return true })
}

func (s *site) awaitAnother(before workload.Instance) workload.Instance {
	s.t.Helper()
	return s.awaitThat("healthy", func(in workload.Instance) bool { return in.ID != before.ID })
}

func (s *site) awaitRestarts(n int) workload.Instance {
	s.t.Helper()
	return s.awaitThat("healthy", func(in workload.Instance) bool { return in.Restarts == n })
}

func (s *site) awaitThat(want string, also func(workload.Instance) bool) workload.Instance {
	s.t.Helper()
	var got string
	for deadline := time.Now().Add(teststack.Patience); time.Now().Before(deadline); s.pass() {
		err := s.runner.Sync(s.t.Context(), s.ledger)
		seen, observeErr := s.runner.Observe(s.t.Context(), s.ledger, "a")
		if err = errors.Join(err, observeErr); err != nil {
			got = err.Error()
			continue
		}
		s.ledger.Remember("a", seen)
		var in workload.Instance
		if len(seen.Instances) > 0 {
			in = seen.Instances[0]
		}
		if got = string(in.Condition); in.Condition == workload.Starting {
			got = string(seen.State)
		}
		if seen.Failure != nil {
			got = strings.TrimSpace(fmt.Sprint(got, " ", seen.Failure.Reason))
		}
		if got == want && also(in) {
			return in
		}
	}
	s.t.Fatalf("saw %q, want %q", got, want)
	return workload.Instance{}
}
