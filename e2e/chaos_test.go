package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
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
	chaosClock       = "15:04:05.000"
	// repairAttempts is the default, which the templates leave as it is.
	repairAttempts = 3
)

// chaosRun is a cluster, an installation whose every connection can be cut,
// and what the clients and the faults have written down.
type chaosRun struct {
	t       *testing.T
	usher   *installation
	clients []*devstack.Agent // the nodes beside the server's own
	ledgers string            // the folder in which batches count their runs
	proxies []*teststack.FaultProxy
	rolled  []*ticket // the requests of this round's rollout
	targets sync.Map  // a lock for each server, so that two faults never handle one at once

	mu        sync.Mutex
	tickets   []*ticket
	faults    map[string]int
	timetable []string        // the faults of this round
	kills     map[string]int  // how many tasks were killed, by request or, where a job names none, by job
	cutOff    map[string]bool // the allocations that a drain stopped
	collected time.Time       // when Nomad last collected garbage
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
	c := startChaos(t, 3, 2)
	c.pushTemplates()
	teststack.Eventually(t, "the pool has its members", func() bool { return len(c.usher.Jobs()) == 2 })

	began, faults := time.Now(), drawFaults(random, *chaosFaults)
	rounds := (*chaosRequests + requestsPerRound - 1) / requestsPerRound
	for round := range rounds {
		share := func(total, round int) int { return total * round / rounds }
		c.round(random, share(*chaosRequests, round+1)-share(*chaosRequests, round), faults[share(len(faults), round):share(len(faults), round+1)])
		c.settle(c.checkRollout)
		c.settle(c.check)
		c.releaseAll()
	}
	c.usher.Push("pooled", chaosTemplate(true, 0))
	c.settle(c.checkEmpty)
	t.Logf("faults: %v", c.faults)
	t.Logf("requests: %v", c.tally())
	t.Logf("%d acknowledged in %s: 0 lost, 0 doubled, 0 left, 0 false verdicts, 0 healthy environments ended",
		len(c.tickets), time.Since(began).Round(time.Second))
}

func TestChaosCheckerCatchesPlantedFaults(t *testing.T) {
	t.Parallel()
	c := startChaos(t, 1, 0)
	c.usher.Push("single", chaosTemplate(false, 0))
	c.usher.Push("succeeds", c.batchTemplate(0))
	doubled, lost, ended := c.newTicket("single", hold), c.newTicket("single", hold), c.newTicket("single", hold)
	batch := c.newTicket("succeeds", hold)
	for _, ticket := range c.tickets {
		c.play(ticket)
	}
	c.settle(c.check)

	batch.template = "fails"
	c.expect(c.check, "false: batch "+batch.id)
	if err := os.WriteFile(filepath.Join(c.ledgers, batch.id+".starts"), []byte("first\nsecond\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.expect(c.check, "doubled: batch "+batch.id)

	jobs := c.usher.Stack.Nomad().Jobs()
	if _, _, err := jobs.Deregister(ended.last.NomadJobs[0], false, nil); err != nil {
		t.Fatal(err)
	}
	c.usher.Await(ended.id, "failed")
	c.expect(c.check, "ended: request "+ended.id)
	c.tickets = []*ticket{doubled, lost} // The other two have done their part.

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

func startChaos(t *testing.T, replicas, clients int) *chaosRun {
	// A client finds a server that has come back at its next heartbeat.
	const oftenHeard = "server {\n min_heartbeat_ttl = \"1s\"\n}"
	stack := teststack.Start(t, devstack.Options{Redis: devstack.RedisOptions{Durable: true}, NomadConfig: oftenHeard})
	c := &chaosRun{t: t, ledgers: t.TempDir(), faults: map[string]int{}, kills: map[string]int{}, cutOff: map[string]bool{}}
	c.clients = teststack.AddClients(t, stack, clients)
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
	c.timetable = nil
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
	at(0, c.drawRollout(requests))
	for i, fault := range faults {
		at(timePerFault*time.Duration(i+1), func() { c.cause(fault) })
	}
	running.Wait()
}

// lastingViolation matches what no amount of waiting can put right.
var lastingViolation = regexp.MustCompile(`^(lost:|ended:|false:|doubled: batch)`)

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
		forGood := slices.ContainsFunc(violations, lastingViolation.MatchString)
		if forGood || time.Since(began) > settleTime || c.t.Failed() {
			c.t.Logf("the faults of the round:\n%s", strings.Join(c.timetable, "\n"))
			c.t.Fatalf("%s after the last fault:\n%s%s", time.Since(began), strings.Join(violations, "\n"), c.histories(violations))
		}
		last = violations[0]
		time.Sleep(500 * time.Millisecond)
	}
	c.t.Logf("settled in %.1f s with %d claimed; the last to clear was %.200s", time.Since(began).Seconds(), c.tally()["claimed"], last)
}

// histories gives the events of the requests that violations name, and what Nomad has of their jobs.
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
			for job := range ticket.jobs {
				c.describeJob(&text, job)
			}
		}
	}
	return text.String()
}

func (c *chaosRun) describeJob(text *strings.Builder, id string) {
	jobs := c.usher.Stack.Nomad().Jobs()
	at := func(nanoseconds int64) string { return time.Unix(0, nanoseconds).UTC().Format(chaosClock) }
	versions, _, _, err := jobs.Versions(id, false, nil)
	fmt.Fprintf(text, "\njob %s (error %v)", id, err)
	for _, job := range versions {
		fmt.Fprintf(text, "\n%s version %d has %d groups", at(*job.SubmitTime), *job.Version, len(job.TaskGroups))
	}
	deployments, _, _ := jobs.Deployments(id, true, nil)
	for _, d := range deployments {
		fmt.Fprintf(text, "\nthe deployment of version %d is %s: %s", d.JobVersion, d.Status, d.StatusDescription)
	}
	evaluations, _, _ := jobs.Evaluations(id, nil)
	for _, e := range evaluations {
		fmt.Fprintf(text, "\n%s an evaluation for %s is %s %s, with %v queued", at(e.CreateTime), e.TriggeredBy, e.Status, e.StatusDescription, e.QueuedAllocations)
	}
	allocations, _, _ := jobs.Allocations(id, true, nil)
	for _, a := range allocations {
		fmt.Fprintf(text, "\n%s allocation %s of %s on %s is %s/%s %s", at(a.CreateTime), a.ID, a.TaskGroup, a.NodeName, a.DesiredStatus, a.ClientStatus, a.DesiredDescription)
	}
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
		if starts, _ := c.ledger(ticket, "starts"); len(starts) > 1 {
			states["of all these, batches run again after a drain"]++
		}
		if states[ticket.outcome()]++; ticket.sleptIn != "" {
			states["of all these, "+map[habit]string{doze: "put to sleep", nap: "put to sleep and woken"}[ticket.habit]]++
		} else if ticket.last.Epoch > 1 {
			states["of all these, started over"]++
		}
	}
	return states
}

func (c *chaosRun) pushTemplates() {
	c.usher.Push("single", rolledTemplate())
	c.usher.Push("single", chaosTemplate(false, 0))
	c.usher.Push("chain", chaosTemplate(true, 0))
	c.usher.Push("pooled", chaosTemplate(true, 2))
	for name, code := range batchExitCodes {
		c.usher.Push(name, c.batchTemplate(code))
	}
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
