package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// fault is one drawn misfortune. Each puts back what it took away.
type fault struct {
	kind   faultKind
	pick   int // chooses among replicas, connections, nodes or tasks
	length time.Duration
}

type faultKind struct {
	name  string
	cause func(*chaosRun, fault) (happened bool)
}

var faultKinds = []faultKind{
	{"replica killed", func(c *chaosRun, f fault) bool { return c.upsetReplica(f, (*replica).Kill, (*replica).Launch) }},
	{"replica frozen", func(c *chaosRun, f fault) bool {
		f.length += 4 * time.Second // past its leases
		return c.upsetReplica(f, (*replica).Freeze, (*replica).Thaw)
	}},
	{"Redis killed", func(c *chaosRun, f fault) bool { return c.crash(c.usher.Stack.RedisServer, f) }},
	{"Consul killed", func(c *chaosRun, f fault) bool { return c.crash(c.usher.Stack.ConsulServer, f) }},
	{"Nomad killed", func(c *chaosRun, f fault) bool { return c.crash(c.usher.Stack.NomadServer.Server, f) }},
	{"connections dropped", (*chaosRun).dropConnections},
	{"link cut", (*chaosRun).cutLink},
	{"task killed", (*chaosRun).killTask},
	{"allocation restarted", (*chaosRun).restartAllocation},
	{"node drained", (*chaosRun).drainNode},
	{"Consul agent restarted", (*chaosRun).restartConsulAgent},
	{"garbage collected", (*chaosRun).collectGarbage},
}

// drawFaults deals from shuffled decks, so that even a short run has every kind.
func drawFaults(random *rand.Rand, count int) []fault {
	var faults []fault
	for len(faults) < count {
		for _, i := range random.Perm(len(faultKinds)) {
			faults = append(faults, fault{faultKinds[i], random.IntN(1 << 20), time.Duration(random.Int64N(int64(2 * time.Second)))})
		}
	}
	return faults[:count]
}

func (c *chaosRun) cause(f fault) {
	began := time.Now().UTC()
	if !f.kind.cause(c, f) {
		c.t.Errorf("the fault %q could not be caused", f.kind.name)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults[f.kind.name]++
	c.timetable = append(c.timetable, fmt.Sprintf("%s %s, over %.1f s", began.Format(chaosClock), f.kind.name, time.Since(began).Seconds()))
}

func (c *chaosRun) lock(target any) (unlock func()) {
	stored, _ := c.targets.LoadOrStore(target, new(sync.Mutex))
	mutex := stored.(*sync.Mutex)
	mutex.Lock()
	return mutex.Unlock
}

func (c *chaosRun) upsetReplica(f fault, upset, restore func(*replica)) bool {
	replica := c.usher.Replicas[f.pick%len(c.usher.Replicas)]
	defer c.lock(replica)()
	if !replica.Serving() {
		return false
	}
	upset(replica)
	time.Sleep(f.length)
	restore(replica)
	return true
}

func (c *chaosRun) crash(server *devstack.Server, f fault) bool {
	return c.interrupt(server, (*devstack.Server).Kill, f)
}

func (c *chaosRun) interrupt(server *devstack.Server, end func(*devstack.Server), f fault) bool {
	defer c.lock(server)()
	end(server)
	time.Sleep(f.length)
	if err := server.Start(c.t.Context()); err != nil {
		c.t.Log(err)
		return false
	}
	return true
}

func (c *chaosRun) dropConnections(fault) bool {
	for _, proxy := range c.proxies {
		proxy.Drop()
	}
	return true
}

func (c *chaosRun) cutLink(f fault) bool {
	proxy := c.proxies[f.pick%len(c.proxies)]
	defer c.lock(proxy)()
	proxy.Down()
	time.Sleep(f.length)
	proxy.Up()
	return true
}

func (c *chaosRun) killTask(f fault) bool {
	return c.upsetService(f, func(victim *nomad.Allocation) error {
		c.mu.Lock()
		c.kills[cmp.Or(requestOf(victim.Job), victim.JobID)]++
		c.mu.Unlock()
		return c.usher.Stack.Nomad().Allocations().Signal(victim, nil, victim.TaskGroup, "SIGKILL")
	})
}

// upsetService picks a running allocation that is not a batch's.
func (c *chaosRun) upsetService(f fault, upset func(*nomad.Allocation) error) bool {
	allocations := c.usher.Stack.Nomad().Allocations()
	return keepTrying(func() bool {
		running, _, _ := allocations.List(&nomad.QueryOptions{Filter: `ClientStatus == "running" and DesiredStatus == "run"`})
		running = slices.DeleteFunc(running, func(a *nomad.AllocationListStub) bool { return a.JobType == nomad.JobTypeBatch })
		if f.pick++; len(running) == 0 {
			return false
		}
		victim, _, err := allocations.Info(running[f.pick%len(running)].ID, nil)
		return err == nil && upset(victim) == nil
	})
}

// keepTrying rides out the other faults, since Nomad may be away or running nothing just now.
func keepTrying(try func() bool) bool {
	for deadline := time.Now().Add(teststack.Patience); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		if try() {
			return true
		}
	}
	return false
}
