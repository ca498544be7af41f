//go:build twin

package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
)

const shortPlaceTimeout = 30 * time.Second

// forEachInstance does the same to the first group of every copy.
func (w *twins) forEachInstance(do func(instance) error) {
	w.t.Helper()
	w.must(w.checkEach(func(twin *twinCopy) error { return do(twin.now[w.groups[0]]) }))
}

func (w *twins) callTasks(path string) {
	w.forEachInstance(func(in instance) error {
		_, err := askTask(in.address, path)
		return err
	})
}

// restartFourTimes lets every copy serve from a new process after each restart.
func restartFourTimes(restart func(*twins)) func(*twins) {
	return func(w *twins) {
		for range 4 {
			w.awaitNewProcesses(restart)
		}
	}
}

func (w *twins) awaitNewProcesses(cause func(*twins)) {
	old := map[string]bool{}
	for _, twin := range w.copies() {
		old[twin.now[w.groups[0]].pid] = true
	}
	cause(w)
	w.awaitEach("a new process", func(twin *twinCopy) error {
		if err := w.observe(twin); err != nil || !old[twin.now[w.groups[0]].pid] {
			return err
		}
		return errors.New("the old one still serves")
	})
}

func (w *twins) editConsulKey() {
	_, err := w.Stack.Consul().KV().Put(&consul.KVPair{Key: "twin/setting", Value: []byte(rand.Text())}, nil)
	w.must(err)
}

func (w *twins) editVariable() {
	_, _, err := w.nomad.Variables().Update(&nomad.Variable{Path: "twin/setting", Items: nomad.VariableItems{"value": rand.Text()}}, nil)
	w.must(err)
}

func (in instance) inNomad() *nomad.Allocation { return &nomad.Allocation{ID: in.allocation} }

func (w *twins) restartMainTask() {
	w.forEachInstance(func(in instance) error { return w.nomad.Allocations().Restart(in.inNomad(), w.groups[0], nil) })
}

func (w *twins) restartAllTasks() {
	w.forEachInstance(func(in instance) error { return w.nomad.Allocations().RestartAllTasks(in.inNomad(), nil) })
}

func (w *twins) stopAllocation() {
	w.forEachInstance(func(in instance) error {
		_, err := w.nomad.Allocations().Stop(in.inNomad(), nil)
		return err
	})
}

// signalTask sends a signal that the task ignores.
func (w *twins) signalTask() {
	w.forEachInstance(func(in instance) error {
		return w.nomad.Allocations().Signal(in.inNomad(), nil, w.groups[0], "SIGUSR1")
	})
	w.awaitTaskEvents(w.groups[0], nomad.TaskSignaling, 1)
}

// awaitTaskEvents waits until a task of Nomad's copy has had this many events of a type.
func (w *twins) awaitTaskEvents(task, kind string, want int) {
	w.await("the task event "+kind, func() error {
		events := w.allocations(w.alone)[0].TaskStates[task].Events
		if got := len(slices.DeleteFunc(events, func(e *nomad.TaskEvent) bool { return e.Type != kind })); got != want {
			return fmt.Errorf("there are %d, want %d", got, want)
		}
		return nil
	})
}

func wantExits(task string, exits int) func(*twins) {
	return func(w *twins) { w.awaitTaskEvents(task, nomad.TaskTerminated, exits) }
}

func wantRestarts(want uint64) func(*twins) {
	return func(w *twins) {
		if got := w.allocations(w.alone)[0].TaskStates[w.groups[0]].Restarts; got != want {
			w.t.Fatalf("alone on Nomad, the task was restarted %d times, want %d", got, want)
		}
	}
}

func (w *twins) failOneCheck() {
	w.callTasks("/hiccup")
	w.awaitCheckStatus("critical")
	w.awaitRefusals(1)
}

// awaitFailedChecks lasts for more failed checks than anyone would put down to chance.
func (w *twins) awaitFailedChecks() {
	w.awaitCheckStatus("critical")
	w.awaitRefusals(7)
}

func (w *twins) awaitCheckStatus(want string) {
	w.await("a check that is "+want, func() error {
		if got := w.checkStatus(w.alone.now[w.groups[0]].allocation); got != want {
			return errors.New("it is " + got)
		}
		return nil
	})
}

// awaitRefusals waits until each task has failed this many checks, or is gone.
func (w *twins) awaitRefusals(want int) {
	w.awaitEach("failed checks", func(twin *twinCopy) error {
		text, err := askTask(twin.now[w.groups[0]].address, "/refusals")
		if got, _ := strconv.Atoi(text); err == nil && got < want {
			return fmt.Errorf("%d of %d have failed", got, want)
		}
		return nil
	})
}

func (w *twins) failChecksUntilRestart() {
	w.awaitNewProcesses(func(w *twins) { w.callTasks("/sick") })
	w.awaitTaskEvents(w.groups[0], nomad.TaskRestartSignal, 1)
}

func (w *twins) crashTask() {
	w.awaitNewProcesses(func(w *twins) { w.callTasks("/exit?code=3") })
	w.awaitTaskEvents(w.groups[0], nomad.TaskTerminated, 1)
}

func restartConsulAgent(end func(*devstack.Server), away time.Duration) func(*twins) {
	return func(w *twins) {
		end(w.node.Consul)
		if away > 0 {
			w.await("Consul to miss the agent", func() error {
				checks, _, err := w.Stack.Consul().Health().Node(w.node.Consul.Name, &consul.QueryOptions{Datacenter: w.client.ConsulDatacenter})
				if err == nil && len(checks) > 0 && checks.AggregatedStatus() == consul.HealthPassing {
					return errors.New("its checks pass")
				}
				return nil
			})
		}
		time.Sleep(away)
		w.must(w.node.Consul.Start(w.t.Context()))
	}
}

func (w *twins) restartNomadClient() {
	w.must(w.node.Restart(w.t.Context()))
	w.await("the new agent to take the task over", func() error {
		_, err := w.nomad.Allocations().Stats(w.alone.now[w.groups[0]].inNomad(), nil)
		return err
	})
}

// awaitFirstAllocations waits until the allocations that Nomad's copy began with have a status.
func (w *twins) awaitFirstAllocations(status string) {
	w.await("allocations that are "+status, func() error {
		for _, in := range w.alone.before {
			a, _, err := w.nomad.Allocations().Info(in.allocation, nil)
			if err != nil {
				return err
			}
			if a.ClientStatus != status {
				return fmt.Errorf("%s is %s", a.ID, a.ClientStatus)
			}
		}
		return nil
	})
}

// oneDrain keeps the cases' drains apart. While Nomad's drainer marks one node's allocations to move, it misses the
// ends of another's, and that node then drains until its deadline.
var oneDrain sync.Mutex

func (w *twins) drainNode() {
	oneDrain.Lock()
	defer oneDrain.Unlock()
	_, err := w.nomad.Nodes().UpdateDrain(w.node.NodeID, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
	w.must(err)
	w.awaitFirstAllocations(nomad.AllocClientStatusComplete)
	w.await("the drain to end", func() error {
		node, _, err := w.nomad.Nodes().Info(w.node.NodeID, nil)
		if err == nil && node.DrainStrategy != nil {
			return errors.New("it goes on")
		}
		return err
	})
}

func (w *twins) drainNodeForAWhile() {
	w.drainNode()
	time.Sleep(shortPlaceTimeout + twinInterval)
	if live := slices.DeleteFunc(w.allocations(w.alone), hasEnded); len(live) > 0 {
		w.t.Fatalf("alone on Nomad, the job found room on %s", live[0].NodeName)
	}
	_, err := w.nomad.Nodes().ToggleEligibility(w.node.NodeID, true, nil)
	w.must(err)
}

func (w *twins) loseNode() {
	w.node.PowerOff()
	w.node.Consul.PowerOff()
	w.awaitFirstAllocations(nomad.AllocClientStatusLost)
}

// cutNodeOff freezes the node's agents while its tasks run on, which is how a
// partition looks to the servers. A proxy would not do, since a client learns
// the servers' own addresses from them.
func cutNodeOff(meanwhile func(*twins)) func(*twins) {
	return func(w *twins) {
		w.signalAgents(syscall.SIGSTOP)
		w.awaitFirstAllocations(nomad.AllocClientStatusUnknown)
		meanwhile(w)
		w.signalAgents(syscall.SIGCONT)
		w.awaitFirstAllocations(nomad.AllocClientStatusRunning)
	}
}

func (w *twins) signalAgents(signal syscall.Signal) {
	w.node.Signal(signal)
	if w.node.Consul != nil {
		w.node.Consul.Signal(signal)
	}
}

func (*twins) outwaitChecks() { time.Sleep(3 * twinInterval) }

// awaitReplacements waits until every copy serves from another node, and gives Usher time to act on that.
func (w *twins) awaitReplacements() {
	w.awaitEach("a replacement", func(twin *twinCopy) error {
		all := w.allocations(twin)
		_, err := w.observeAllocation(all[len(all)-1])
		return err
	})
	time.Sleep(twinInterval)
}
