//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/queue"
)

// restFor is how long a replica is watched while nothing happens.
const restFor = 20 * time.Second

// scaled is one replica, with a real Redis of its own, on a largeNomad.
type scaled struct {
	*installation
	b     *testing.B
	door  backDoor
	nomad *largeNomad
}

func startScaled(b *testing.B, nodes int) scaled {
	nomad := startLargeNomad(b, nodes)
	u, door := startOnAOFWith(b, usherOptions{Nomad: nomad.URL})
	u.Push("sized", map[string]string{
		"usher.hcl": `
			template "sized" {}
			input "memory" { type = number }
			stage "job" "main" {
			  file = "main.nomad.hcl"
			  vars = { memory = input.memory }
			}`,
		"main.nomad.hcl": `
			variable "memory" { type = number }
			job "main" {
			  group "main" {
			    task "main" {
			      driver = "raw_exec"
			      config { command = "/bin/true" }
			      resources {
			        cpu    = 20
			        memory = var.memory
			      }
			    }
			  }
			}`,
	})
	s := scaled{u, b, door, nomad}
	s.awaitRest()
	return s
}

func sizedBody(memoryMB int) string {
	return fmt.Sprintf(`{"template":"sized","inputs":{"memory":%d}}`, memoryMB)
}

// post submits n requests from all connections.
func (s scaled) post(n int, memoryMB func(i int) int) {
	burst(s.b, n, func() func(int) error {
		w := s.dial(s.b)
		return func(i int) error { return w.call(http.MethodPost, "/job", sizedBody(memoryMB(i)), `"state"`) }
	})
}

// readProc gives a number from a file about the replica's process.
func (s scaled) readProc(file string, pick func(fields []string) []string) (sum float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.Replicas[0].PID(), file))
	must(s.b, err)
	for _, field := range pick(strings.Fields(string(text))) {
		n, err := strconv.ParseFloat(field, 64)
		must(s.b, err)
		sum += n
	}
	return sum
}

func (s scaled) cpuSeconds() float64 {
	return s.readProc("stat", func(fields []string) []string { return fields[13:15] }) / 100
}

func (s scaled) residentMB() float64 {
	return s.readProc("statm", func(fields []string) []string { return fields[1:2] }) * float64(os.Getpagesize()) / (1 << 20)
}

// commands counts those that scripts run too.
func (s scaled) commands() float64 {
	info, err := s.door.redis.InfoMap(s.b.Context(), "stats").Result()
	must(s.b, err)
	n, err := strconv.ParseFloat(info["Stats"]["total_commands_processed"], 64)
	must(s.b, err)
	return n
}

type rates struct{ cores, commands, parses float64 }

// watch gives what the replica does in a second, over a span of time.
func (s scaled) watch(span time.Duration) rates {
	read := func() rates { return rates{s.cpuSeconds(), s.commands(), float64(s.nomad.parses.Load())} }
	before := read()
	time.Sleep(span)
	after := read()
	each := span.Seconds()
	return rates{(after.cores - before.cores) / each, (after.commands - before.commands) / each, (after.parses - before.parses) / each}
}

// awaitRest waits, for two minutes at most, until the replica has caught up with what it was given.
func (s scaled) awaitRest() {
	for range 20 {
		// The registry takes up to 5 s to begin writing what a burst has changed.
		if r := s.watch(6 * time.Second); r.parses == 0 && r.commands < 600 && r.cores < 0.2 {
			return
		}
	}
}

// cpuPerClaim claims and releases, one after another, and gives the replica's time for each.
func (s scaled) cpuPerClaim() time.Duration {
	const n = 200
	before := s.cpuSeconds()
	for range n {
		var r request
		s.Call(http.MethodPost, "/job?wait=30s", object{"template": "sized", "inputs": object{"memory": 100}}).OK().Into(&r)
		if r.State != queue.Claimed {
			s.b.Fatalf("the request is not claimed: %s", r)
		}
		s.Call(http.MethodDelete, "/job/"+r.ID+"?wait=30s", nil).OK()
	}
	return time.Duration((s.cpuSeconds() - before) / n * float64(time.Second))
}

func BenchmarkLargeCluster(b *testing.B) {
	small := startScaled(b, 50)
	few := small.cpuPerClaim()
	small.Replicas[0].Kill()
	large := startScaled(b, 5000)
	many := large.cpuPerClaim()
	atMost(b, "claim-cpu-5000/50", float64(many)/float64(few), 3, "%s against %s", brief(many), brief(few))

	large.post(100, func(i int) int { return 2000 + i })
	large.awaitRest()
	rest := large.watch(restFor)
	atMost(b, "rest-%-of-a-core", 100*rest.cores, 5, "with 100 shapes waiting; %.0f commands a second, %.0f MB", rest.commands, large.residentMB())
}

func BenchmarkManySizes(b *testing.B) {
	s := startScaled(b, 50)
	s.post(5999, func(i int) int { return 3000 + i })
	last := s.Submit("sized", object{"memory": 2000}).ID
	s.awaitRest()
	rest := s.watch(restFor)
	atMost(b, "rest-parses/s", rest.parses, 0, "with 6,000 sizes waiting; %.1f%% of a core", 100*rest.cores)
	atMost(b, "rest-commands/s", rest.commands, 500, "likewise")

	var times samples
	times.time(func() { must(b, s.dial(b).call(http.MethodPost, "/job?wait=60s", sizedBody(100), `"claimed"`)) })
	atMost(b, "newcomer-seconds", times[0].Seconds(), 2, "from the POST of one that fits to its claim")
	times.time(func() { s.nomad.endOther(); s.Await(last, "claimed") })
	atMost(b, "last-seconds", times[1].Seconds(), 2, "from room for the 6,000th to its claim")
}

func BenchmarkManyLive(b *testing.B) {
	s := startScaled(b, 200)
	reach := func(from, to int) rates {
		s.post(to-from, func(int) int { return 10 })
		for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(time.Second) {
			counts, err := s.door.Count(b.Context())
			if must(b, err); counts.ByState[queue.Claimed] == to {
				break
			} else if time.Now().After(deadline) {
				b.Fatalf("the requests are %v", counts.ByState)
			}
		}
		s.awaitRest()
		return s.watch(restFor)
	}
	few := reach(0, 1000)
	atMost(b, "rest-commands/s-1000", few.commands, 500, "with 1,000 live environments; %.1f%% of a core", 100*few.cores)
	many := reach(1000, 10_000)
	atMost(b, "rest-commands/s-10000", many.commands, 1000, "with 10,000, which is %.2f times as many; %.1f%% of a core", many.commands/few.commands, 100*many.cores)
	atMost(b, "replica-MB", s.residentMB(), 500, "with 10,000 live environments")
}
