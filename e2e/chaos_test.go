package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/devstack"
	"github.com/usherq/usher/internal/teststack"
)

var (
	chaosRequests = flag.Int("chaos.requests", 12, "how many requests TestChaos makes")
	chaosFaults   = flag.Int("chaos.faults", len(faultKinds), "how many faults it causes")
	chaosSeed     = flag.Uint64("chaos.seed", 1, "the seed of its mix; 0 picks one")
)

const (
	requestsPerRound = 50
	timePerFault     = 1200 * time.Millisecond
	settleTime       = 2 * time.Minute
)

// chaosRun is a cluster, an installation whose every connection can be cut,
// and what the clients and the faults have written down.
type chaosRun struct {
	t       *testing.T
	usher   *installation
	proxies []*teststack.FaultProxy
	targets sync.Map // a lock for each server, so that two faults never handle one at once

	mu      sync.Mutex
	tickets []*ticket
	faults  map[string]int
	victims map[string]bool // IDs of the jobs, and where known of the requests, that had a task killed
}

// TestChaos goes in rounds. In each, clients and faults run side by side; then
// the faults stop and the checker looks, while many environments are still live.
// The seed fixes the mix and the timetable, but not what each fault interrupts.
func TestChaos(t *testing.T) {
	seed := *chaosSeed
	if seed == 0 {
		seed = rand.Uint64N(1_000_000) + 1
	}
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	c := startChaos(t, 3)
	c.pushTemplates(2)
	teststack.Eventually(t, "the pool has its members", func() bool { return len(c.usher.Jobs()) == 2 })

	began, faults := time.Now(), drawFaults(random, *chaosFaults)
	rounds := (*chaosRequests + requestsPerRound - 1) / requestsPerRound
	for round := range rounds {
		share := func(total, round int) int { return total * round / rounds }
		c.round(random, share(*chaosRequests, round+1)-share(*chaosRequests, round), faults[share(len(faults), round):share(len(faults), round+1)])
		c.settle(c.check)
		c.releaseAll()
	}
	c.pushTemplates(0)
	c.settle(c.checkEmpty)
	t.Logf("faults: %v", c.faults)
	t.Logf("requests: %v", c.tally())
	t.Logf("%d acknowledged in %s: 0 lost, 0 doubled, 0 jobs left", len(c.tickets), time.Since(began).Round(time.Second))
}

func TestChaosCheckerCatchesPlantedFaults(t *testing.T) {
	t.Parallel()
	c := startChaos(t, 1)
	c.usher.Push("single", chaosTemplate(false, 0))
	doubled, lost := c.newTicket("single", hold), c.newTicket("single", hold)
	c.play(doubled)
	c.play(lost)
	c.settle(c.check)

	jobs := c.usher.Stack.Nomad().Jobs()
	twin, _, err := jobs.Info(doubled.last.NomadJobs[0], nil)
	if err != nil {
		t.Fatal(err)
	}
	twin.ID, twin.Meta["usher_environment"] = new("twin"), "twin"
	if _, _, err := jobs.Register(twin, nil); err != nil {
		t.Fatal(err)
	}
	c.expect(c.check, "doubled: request "+doubled.id)

	c.usher.Release(doubled.id)
	doubled.deleted = true
	c.expect(c.check, "left: job twin")
	c.expect(c.checkEmpty, "left: job twin")

	store := redis.NewClient(&redis.Options{Addr: c.usher.Stack.RedisServer.Addr})
	defer store.Close()
	if err := store.FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	c.expect(c.check, "lost: request "+lost.id)
}

func (c *chaosRun) expect(check func() []string, violation string) {
	c.t.Helper()
	if found := strings.Join(check(), "\n"); !strings.Contains(found, violation) {
		c.t.Fatalf("the checker missed %q; it found:\n%s", violation, found)
	}
}

func startChaos(t *testing.T, replicas int) *chaosRun {
	stack := teststack.Start(t, devstack.Options{Redis: devstack.RedisOptions{Durable: true}})
	c := &chaosRun{t: t, faults: map[string]int{}, victims: map[string]bool{}}
	for _, server := range []*devstack.Server{stack.RedisServer, stack.NomadServer.Server, stack.ConsulServer} {
		c.proxies = append(c.proxies, teststack.Proxy(t, server.Addr))
	}
	c.usher = startUsher(t, usherOptions{
		Stack: stack, Replicas: replicas,
		Redis: "redis://" + c.proxies[0].Addr, Nomad: "http://" + c.proxies[1].Addr, Consul: "http://" + c.proxies[2].Addr,
	})
	return c
}

func (c *chaosRun) round(random *rand.Rand, requests int, faults []fault) {
	window := timePerFault * time.Duration(max(len(faults), 1))
	var running sync.WaitGroup
	at := func(delay time.Duration, do func()) {
		running.Go(func() {
			time.Sleep(delay)
			do()
		})
	}
	for range requests {
		ticket := c.drawTicket(random)
		at(time.Duration(random.Int64N(int64(window))), func() { c.play(ticket) })
	}
	for i, fault := range faults {
		at(timePerFault*time.Duration(i+1), func() { c.cause(fault) })
	}
	running.Wait()
}

// settle waits for the checker to find nothing.
func (c *chaosRun) settle(check func() []string) {
	c.t.Helper()
	for i, replica := range c.usher.Replicas {
		if !replica.Serving() {
			c.t.Fatalf("replica %d exited by itself", i)
		}
	}
	began, last := time.Now(), "nothing"
	for violations := check(); len(violations) > 0; violations = check() {
		forGood := slices.ContainsFunc(violations, func(v string) bool { return strings.HasPrefix(v, "lost:") })
		if forGood || time.Since(began) > settleTime || c.t.Failed() {
			c.t.Fatalf("%s after the last fault:\n%s%s", time.Since(began), strings.Join(violations, "\n"), c.histories(violations))
		}
		last = violations[0]
		time.Sleep(500 * time.Millisecond)
	}
	c.t.Logf("settled in %.1f s with %d claimed; the last to clear was %.200s", time.Since(began).Seconds(), c.tally()["claimed"], last)
}

// histories gives the events of the requests that violations name.
func (c *chaosRun) histories(violations []string) string {
	var text strings.Builder
	for _, ticket := range c.tickets {
		if ticket.id != "" && text.Len() < 30_000 && strings.Contains(strings.Join(violations, " "), ticket.id) {
			stream := c.usher.Events(ticket.id)
			time.Sleep(500 * time.Millisecond) // the stream of a live request has no end to wait for
			stream.Close()
			events, _ := stream.Seen()
			for _, event := range events {
				fmt.Fprintf(&text, "\n%s", event.Text)
			}
		}
	}
	return text.String()
}

func (c *chaosRun) releaseAll() {
	for _, ticket := range c.tickets {
		if !ticket.last.Ended() {
			ticket.deleted = true
			c.insist(ticket, http.MethodDelete, "/job/"+ticket.id, nil)
		}
	}
}

func (c *chaosRun) tally() map[string]int {
	states := map[string]int{}
	for _, ticket := range c.tickets {
		state := ticket.last.State
		if failure := ticket.last.Failure; state == "failed" && failure != nil {
			state += " (" + failure.Reason + ")"
		}
		if states[state]++; ticket.last.Epoch > 1 {
			states["of all these, started over"]++
		}
	}
	return states
}

func (c *chaosRun) pushTemplates(pool int) {
	c.usher.Push("single", chaosTemplate(false, 0))
	c.usher.Push("chain", chaosTemplate(true, 0))
	c.usher.Push("pooled", chaosTemplate(true, pool))
}

// chaosTemplate puts the request's ID into its last task's environment, where
// the checker finds it without asking Usher. Nomad restarts no task, so that a
// killed one is Usher's to repair, or before the claim to start over.
//
// Starting over is also the only cure for a fault of Nomad's own: an agent that
// is killed as it starts a task may start it again, and the first copy, which
// it has forgotten, keeps the port.
func chaosTemplate(chain bool, pool int) map[string]string {
	const noRestart = "restart {\n attempts = 0\n mode = \"fail\"\n}"
	files := map[string]string{"main.nomad.hcl": taskJob{Vars: []string{"REQUEST", "BASE"}, Group: noRestart}.HCL()}
	vars, blocks := "REQUEST = request.id", "on_failure \"crash_loop\" {\n class = \"restart\"\n attempts = 5\n}\n"
	if chain {
		files["base.nomad.hcl"] = taskJob{Name: "base", Group: noRestart}.HCL()
		vars += ", BASE = stage.base.services.http.address"
		blocks += `stage "job" "base" { file = "base.nomad.hcl" }` + "\n"
	}
	if pool > 0 {
		blocks += fmt.Sprintf("pool { size = %d }\n", pool)
	}
	files["usher.hcl"] = strings.Replace(oneStage, `"main.nomad.hcl"`, "\"main.nomad.hcl\"\n  vars = { "+vars+" }", 1) + blocks
	return files
}
