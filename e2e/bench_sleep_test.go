//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

const routedStage = `
stage "job" "main" { file = "main.nomad.hcl" }
stage "route" "web" { to = stage.main.services.http }
output "url" { value = stage.web.url }
output "host" { value = stage.web.address }
`

// BenchmarkManyAsleep has two installations on one real Nomad, with ten claimed requests each. One also has a
// thousand asleep. They are watched at the same time, since the machine's speed varies by more than they differ.
func BenchmarkManyAsleep(b *testing.B) {
	const room, sleepers = 10, 1000
	stack := teststack.Start(b, devstack.Options{MemoryMB: 2*room*100 + 50, Mock: true, NoConsul: true})
	const job = `job "main" {
	  group "main" {
	    network {
	      port "http" {}
	    }
	    task "main" {
	      driver = "mock_driver"
	      config { run_for = "24h" }
	      logs { disabled = true }
	      resources {
	        cpu    = 20
	        memory = 100
	      }
	    }
	  }
	}`
	start := func() scaled {
		u, door := startOnAOFWith(b, usherOptions{Stack: stack, Flags: []string{"--gateway-listen", teststack.Ports(b).Addr(0)}})
		for name, lease := range map[string]string{"lasting": "", "drowsy": "lease {\n idle = \"1ms\"\n on_idle = \"sleep\"\n}"} {
			u.Push(name, map[string]string{"usher.hcl": `template "bench" {}` + routedStage + lease, "main.nomad.hcl": job})
		}
		return scaled{u, b, door, &largeNomad{}}
	}
	reach := func(s scaled, template, state string, n int) {
		burst(b, n, func() func(int) error {
			w := s.dial(b)
			return func(int) error { return w.call(http.MethodPost, "/job", `{"template":"`+template+`"}`, `"state"`) }
		})
		for deadline := time.Now().Add(20 * time.Minute); ; time.Sleep(time.Second) {
			counts, err := s.door.Count(b.Context())
			if must(b, err); counts.ByState[state] == n {
				return
			} else if counts.ByState[queue.Failed] > 0 || time.Now().After(deadline) {
				b.Fatalf("the requests are %v", counts.ByState)
			}
		}
	}
	many, few := start(), start()
	reach(many, "drowsy", queue.Asleep, sleepers)
	reach(many, "lasting", queue.Claimed, room)
	reach(few, "lasting", queue.Claimed, room)
	time.Sleep(time.Minute) // Within that time the gateway looks once at each route that has been written.

	const span = 2 * time.Minute // So often does Go collect garbage at rest.
	watched := make(chan rates)
	go func() { watched <- few.watch(span) }()
	beside, alone := many.watch(span), <-watched
	atMost(b, "asleep-commands/alone", beside.commands/alone.commands, 1.1, "%.0f against %.0f a second", beside.commands, alone.commands)
	atMost(b, "asleep-cpu/alone", beside.cores/alone.cores, 1.1, "%.2f%% against %.2f%% of a core", 100*beside.cores, 100*alone.cores)
}

// BenchmarkWakeByCall takes turns at a cold claim, from its POST to its answer, and a call to a route that is asleep.
// The service has Nomad's own check, since Consul's first comes at a random moment.
func BenchmarkWakeByCall(b *testing.B) {
	const rounds = 50
	gateway := teststack.Ports(b).Addr(0)
	u, _ := startOnAOFWith(b, usherOptions{Flags: []string{"--gateway-listen", gateway}})
	u.Push("routed", map[string]string{"usher.hcl": `template "bench" {}` + routedStage, "main.nomad.hcl": taskJob{Provider: "nomad"}.HCL()})
	var cold, woken samples
	for i := range rounds {
		name, w := fmt.Sprint("one-", i), u.dial(b)
		cold.time(func() { must(b, claimAs(w, "routed", name)) })
		route := dial(b, gateway, u.Call(http.MethodPost, "/job/"+name+"/sleep?wait=60s", nil).OK().Request().Output("host"))
		woken.time(func() { must(b, route.call(http.MethodGet, "/health", "", "ok")) })
		u.Release(name)
	}
	atMost(b, "woken/cold", woken.over(cold), 1.1, "%s against %s", woken, cold)
}
