//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

const twoStages = `
stage "job" "back" {
  file       = "back.nomad.hcl"
  ready_when = "%s"
}
stage "job" "front" {
  file = "front.nomad.hcl"
  vars = { back = stage.back.services.http.address }
}
output "url" { value = "http://${stage.front.services.http.address}" }
`

func twoJobs(boot time.Duration) (back, front taskJob) {
	args := []string{"-boot", boot.String()}
	return taskJob{Name: "back", Args: args}, taskJob{Name: "front", Args: args, Vars: []string{"back"}}
}

// claimAs posts a named request and waits for its outputs.
func claimAs(w *connection, template, name string) error {
	return w.call(http.MethodPost, "/job?wait=60s", fmt.Sprintf(`{"template":%q,"name":%q}`, template, name), `"url":"http`)
}

// BenchmarkOneClaim takes turns, so that whatever else the machine does falls on all alike.
func BenchmarkOneClaim(b *testing.B) {
	const rounds = 100
	u, door := startOnAOF(b)
	back, front := twoJobs(0)
	baseline := newDirect(b, u.Stack, back, front)
	pushStages(u, "cold", fmt.Sprintf(twoStages, "healthy"), back, front)
	pushStages(u, "early", fmt.Sprintf(twoStages, "placed"), back, front)
	w := u.dial(b)

	seen := watchNomad(b, u.Stack)

	var straight, cold, own, early, warm samples
	for range rounds {
		job := baseline.prepare()
		straight.time(func() { must(b, baseline.claim(job)) })
		baseline.remove(job)
		passed := []<-chan passing{baseline.expect("back"), baseline.expect("front")}
		cold.time(func() { must(b, claimAs(w, "cold", "one")) })
		// What is left of a claim without the two waits for Nomad and Consul, which
		// hold all the chance: Consul runs a new check at a random moment.
		left := cold[len(cold)-1]
		for i, check := range passed {
			left -= (<-check).at.Sub(seen(fmt.Sprint("registered ", u.Get("one").NomadJobs[0], " ", i+1)))
		}
		own = append(own, left)
		u.Release("one")
		early.time(func() { must(b, claimAs(w, "early", "one")) })
		u.Release("one")
	}

	pushStages(u, "warm", fmt.Sprintf(twoStages, "placed")+"pool { size = 1 }", back, front)
	for range rounds / 2 {
		door.awaitWarm(b, 1)
		warm.time(func() { must(b, claimAs(w, "warm", "one")) })
		u.Release("one")
	}
	atMost(b, "cold/direct", cold.over(straight), 1.05, "%s against %s; outside Nomad and Consul, %s", cold, straight, own)
	atMost(b, "early/direct", early.over(straight), 0.65, "%s", early)
	atLeast(b, "cold/warm", cold.over(warm), 200, "warm in %s", warm)
}

func BenchmarkTwentyAtOnce(b *testing.B) {
	const rounds, twenty = 5, 20
	u := startUsher(b, usherOptions{})
	together := func(do func(i int) error) {
		var group errgroup.Group
		for i := range twenty {
			group.Go(func() error { return do(i) })
		}
		must(b, group.Wait())
	}
	var wires [twenty]*connection
	for i := range wires {
		wires[i] = u.dial(b)
		must(b, wires[i].call(http.MethodGet, "/healthz", "", "")) // or the server hangs up before its first turn
	}
	for _, boot := range []time.Duration{0, 3 * time.Second} {
		back, front := twoJobs(boot)
		baseline := newDirect(b, u.Stack, back, front)
		pushStages(u, "cold", fmt.Sprintf(twoStages, "healthy"), back, front)
		var straight, usher samples
		for range rounds {
			var jobs [twenty]directJob
			for i := range jobs {
				jobs[i] = baseline.prepare()
			}
			straight.time(func() { together(func(i int) error { return baseline.claim(jobs[i]) }) })
			baseline.remove(jobs[:]...)

			usher.time(func() { together(func(i int) error { return claimAs(wires[i], "cold", fmt.Sprint("n", i)) }) })
			for i := range twenty {
				u.Cancel(fmt.Sprint("n", i))
			}
			u.AwaitNoJobs()
		}
		atMost(b, fmt.Sprintf("twenty-%s/direct", boot), usher.over(straight), 1.15, "%s against %s", usher, straight)
	}
}

// BenchmarkNextWaiter has room for one job. Its baseline is the time from Nomad
// being told to stop that job until Nomad has freed its room. That varies with
// the phase of Nomad's timers, so it is taken from the very same releases.
func BenchmarkNextWaiter(b *testing.B) {
	const rounds = 15
	stack := teststack.Start(b, devstack.Options{MemoryMB: 1000})
	u := startUsher(b, usherOptions{Stack: stack})
	u.PushJob("large", taskJob{MemoryMB: 600})
	seen := watchNomad(b, stack)

	var freeing, extra samples
	live := u.Await(u.Submit("large", nil).ID, "claimed")
	for range rounds {
		waiter := u.AwaitThat(u.Submit("large", nil).ID, "wait for room", func(r request) bool { return strings.Contains(r.Reason, "MB") })
		old, began := live.NomadJobs[0], time.Now()
		u.Cancel(live.ID)
		live = u.Await(waiter.ID, "claimed")
		nomads := seen("exited " + old).Sub(seen("stopped " + old))
		freeing, extra = append(freeing, nomads), append(extra, seen("registered "+live.NomadJobs[0]+" 1").Sub(began)-nomads)
	}
	atMost(b, "ms-more-than-nomad", float64(extra.median())/float64(time.Millisecond), 100, "%s more than %s", extra, freeing)
}

// watchNomad returns a function that waits for "registered JOB GROUPS", "stopped JOB" or
// "exited JOB", and says when that was first seen.
func watchNomad(b *testing.B, stack *devstack.Stack) func(what string) time.Time {
	batches, err := stack.Nomad().EventStream().Stream(b.Context(), map[nomad.Topic][]string{nomad.TopicAll: {"*"}}, 0, nil)
	must(b, err)
	var times sync.Map
	go func() {
		for batch := range batches {
			now := time.Now()
			for _, e := range batch.Events {
				if job, _ := e.Job(); job != nil && e.Type == "JobRegistered" {
					times.LoadOrStore(fmt.Sprint("registered ", e.Key, " ", len(job.TaskGroups)), now)
				} else if e.Topic == nomad.TopicJob && e.Type == "JobDeregistered" {
					times.LoadOrStore("stopped "+e.Key, now)
				} else if alloc, _ := e.Allocation(); alloc != nil && alloc.ClientTerminalStatus() {
					times.LoadOrStore("exited "+alloc.JobID, now)
				}
			}
		}
	}()
	return func(what string) time.Time {
		teststack.Eventually(b, what, func() bool { _, found := times.Load(what); return found })
		at, _ := times.Load(what)
		return at.(time.Time)
	}
}
