package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

var (
	chaosVolumes      = flag.Int("chaos.volumes", 4, "how many volumes TestChaosVolumes uses")
	chaosVolumeFaults = flag.Int("chaos.volume-faults", 7, "how many faults it causes")
)

// volumeFaults are those of TestChaos that need no Consul and excuse no failure.
var volumeFaults = []string{"replica killed", "replica frozen", "Redis killed", "Nomad killed", "connections dropped", "link cut", "node drained"}

// TestChaosVolumes has each client sleep, wake and come back through the faults. Every start of a task adds
// a line to a file in its volume, which must never lose one; in the end no volume may be left.
func TestChaosVolumes(t *testing.T) {
	t.Parallel()
	seed := *chaosSeed
	if seed == 0 {
		seed = rand.Uint64N(1_000_000) + 1
	}
	t.Logf("seed %d", seed)
	random, c := rand.New(rand.NewPCG(seed, 0)), startVolumeChaos(t)
	faults := slices.DeleteFunc(drawFaults(random, len(faultKinds)**chaosVolumeFaults), func(f fault) bool {
		return !slices.Contains(volumeFaults, f.kind.name)
	})[:*chaosVolumeFaults]

	var running sync.WaitGroup
	window := 2 * timePerFault * time.Duration(len(faults))
	for i, f := range faults {
		running.Go(func() {
			time.Sleep(window / time.Duration(len(faults)) * time.Duration(i))
			c.cause(f)
		})
	}
	diaries := make([]*diary, *chaosVolumes)
	for i := range diaries {
		d := &diary{chaosRun: c, owner: fmt.Sprint("owner-", i), tickets: []*ticket{c.newTicket("request", hold)}}
		if i%2 == 0 {
			d.tickets[0].template, d.tickets = "owner", append(d.tickets, c.newTicket("owner", hold))
		}
		diaries[i] = d
		delay := time.Duration(random.Int64N(int64(max(window-15*time.Second, time.Second))))
		running.Go(func() {
			time.Sleep(delay)
			d.play()
		})
	}
	running.Wait()
	c.settle(func() []string { return c.checkVolumes(diaries) })
	t.Logf("faults: %v", c.faults)
	t.Logf("%d volumes in %d requests, each of which slept and woke: 0 lost, 0 left", len(diaries), len(c.tickets))
}

// startVolumeChaos keeps the tasks off the Nomad server, which is killed.
func startVolumeChaos(t *testing.T) *chaosRun {
	stack := teststack.Start(t, devstack.Options{
		NewNomad: true, NoConsul: true, NoClient: true, Redis: devstack.RedisOptions{Durable: true},
		NomadConfig: "server {\n min_heartbeat_ttl = \"1s\"\n}",
	})
	c := &chaosRun{t: t, faults: map[string]int{}, cutOff: map[string]bool{}, clients: teststack.AddClients(t, stack, 2)}
	c.proxies = []*teststack.FaultProxy{teststack.Proxy(t, stack.RedisServer.Addr), teststack.Proxy(t, stack.NomadServer.Addr)}
	c.usher = startUsher(t, usherOptions{Stack: stack, Replicas: 2, Redis: "redis://" + c.proxies[0].Addr, Nomad: "http://" + c.proxies[1].Addr})
	for _, scope := range []string{"owner", "request"} {
		c.usher.Push(scope, volumeTemplate(scope, fmt.Sprintf("scope = %q", scope), taskJob{Args: []string{"-record", "${var.folder}/starts"}}))
	}
	return c
}

// diary is one client's account of its volume.
type diary struct {
	*chaosRun
	owner   string
	tickets []*ticket
	// last is a request that had the volume, and starts what the file in it said then.
	last   request
	starts string
}

func (d *diary) play() {
	for _, t := range d.tickets {
		post := func(action string) bool { return d.insist(t, http.MethodPost, "/job/"+t.id+"/"+action, nil) }
		if !d.insist(t, http.MethodPost, "/job", object{"template": t.template, "owner": d.owner}) || !d.await(t, "claimed") || !d.read(t) ||
			!post("sleep") || !d.await(t, "asleep") || !post("wake") || !d.await(t, "claimed") || !d.read(t) ||
			!d.insist(t, http.MethodDelete, "/job/"+t.id, nil) || !d.await(t, "released") {
			return
		}
	}
}

func (d *diary) await(t *ticket, state string) bool {
	for deadline := time.Now().Add(settleTime); t.last.State != state; time.Sleep(100 * time.Millisecond) {
		if t.last.Ended() || time.Now().After(deadline) {
			return t.wrong("ended: request %s was to be %s, and is %s", t.id, state, t.last)
		}
		if !d.insist(t, http.MethodGet, "/job/"+t.id, nil) {
			return false
		}
	}
	return true
}

// read wants all that was in the file before, and the line of a start since.
func (d *diary) read(t *ticket) bool {
	text, err := os.ReadFile(filepath.Join(ofVolume(t.last, "path"), "starts"))
	if added, kept := strings.CutPrefix(string(text), d.starts); err != nil || !kept || added == "" {
		return t.wrong("lost: request %s had %q in its volume, and finds %q (error %v)", t.id, d.starts, text, err)
	}
	d.last, d.starts = t.last, string(text)
	return true
}

// checkVolumes is for when every request is released. It removes the owners' volumes, which must still be there.
func (c *chaosRun) checkVolumes(diaries []*diary) (violations []string) {
	for _, t := range c.tickets {
		violations = append(violations, t.wrongs...)
	}
	for _, d := range diaries {
		_, err := os.Stat(ofVolume(d.last, "path"))
		if err == nil {
			violations = append(violations, "left: the folder of request "+d.last.ID)
		}
		if d.last.Template != "owner" || d.starts == "" {
			continue
		}
		if err != nil {
			violations = append(violations, "lost: the volume of "+d.owner+" went with request "+d.last.ID)
		}
		if answer, err := send(c.t.Context(), http.MethodDelete, c.usher.URL()+"/volumes/"+ofVolume(d.last, "name"), nil); err == nil && answer.Status == http.StatusAccepted {
			d.starts = ""
		}
	}
	left, _, err := c.usher.Stack.Nomad().HostVolumes().List(nil, nil)
	if err != nil {
		violations = append(violations, "Nomad does not answer: "+err.Error())
	}
	for _, v := range left {
		violations = append(violations, "left: volume "+v.Name)
	}
	return violations
}
