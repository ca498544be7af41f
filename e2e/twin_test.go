//go:build twin

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// twinCase is a job, something that happens to it, and what it keeps through
// that when it runs alone on Nomad.
type twinCase struct {
	name string
	job  taskJob
	// stages is how many copies of the job's group there are, 1 by default.
	// Under Usher each is a stage that is given the address of the one before.
	stages int
	stage  string // more HCL for each stage
	// templates holds the body of the template block of each copy under Usher.
	// By default there is one copy, with an empty block.
	templates []string
	placement placement
	client    devstack.ClientOptions // of its own node
	// sick means that the job's check never passes.
	sick bool

	// prepare runs before the job is submitted, and event once every copy is up.
	// The event fails the test unless it has happened to Nomad's copy.
	prepare, event func(*twins)
	keeps          keeps
}

// placement is where a case's copies may run.
type placement int

const (
	onSharedNode      placement = iota
	onOwnNode                   // which the event may hit
	onOwnNodeWithRoom           // the same, but free to move to the shared node
)

// Whatever was asked for must leave the budget alone, and needs no repair.
var withAndWithoutRepair = []string{"repair_attempts = 1", "repair = false"}

// TestTwin runs each job straight on Nomad and through Usher, with checks every
// 10 s, and does the same to both. Usher's copy must keep all that Nomad's
// keeps, and its request must stay claimed.
func TestTwin(t *testing.T) {
	var stacks sync.WaitGroup
	run := func(name string, options devstack.Options, cases []twinCase) {
		stacks.Go(func() { t.Run(name, func(t *testing.T) { runTwinCases(t, options, cases) }) })
	}
	run("Consul", devstack.Options{ConsulConfig: manyConnections}, consulTwinCases())
	run("NomadServices", devstack.Options{NewNomad: true, NoConsul: true}, nomadTwinCases())
	stacks.Wait()
}

const manyConnections = "limits {\n http_max_conns_per_client = 2000\n}\n"

// With twinAgents, a silent node is lost in under half a minute, and one that
// restarts is back sooner. Measuring every task each second would take a core.
const twinAgents = `
server {
  min_heartbeat_ttl = "2s"
  heartbeat_grace   = "20s"
}
telemetry {
  collection_interval = "10m"
}
`

func runTwinCases(t *testing.T, options devstack.Options, cases []twinCase) {
	options.NomadConfig = manyConnections + twinAgents
	u := startUsher(t, usherOptions{Stack: teststack.Start(t, options)})
	// The cases mostly wait, so half of them run at a time, whatever -parallel says.
	var running sync.WaitGroup
	turns := make(chan struct{}, len(cases)/2+1)
	for _, c := range cases {
		if options.NoConsul {
			c.job.Provider = "nomad"
		}
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			t.Run(c.name, func(t *testing.T) { runTwinCase(u.In(t), c) })
		})
	}
	running.Wait()
}

func runTwinCase(u *installation, c twinCase) {
	w := startTwins(u, c)
	w.awaitDeployments()
	w.awaitServing()
	w.markData()
	c.event(w)
	w.awaitCalm()

	for _, group := range w.groups {
		if kept := w.alone.kept(group); kept != c.keeps {
			w.t.Fatalf("alone on Nomad, group %s keeps %s; the case expects %s", group, kept, c.keeps)
		}
	}
	for _, twin := range w.underUsher {
		w.checkKept(twin)
		w.checkEvents(twin)
	}
	w.t.Logf("alone on Nomad it keeps %s", c.keeps)
}

func (w *twins) checkKept(twin *twinCopy) {
	for _, group := range w.groups {
		if kept := twin.kept(group); kept < w.keeps {
			w.t.Errorf("group %s keeps %s alone on Nomad, but %s %s", group, w.keeps, kept, twin.name)
		}
	}
}

// checkEvents wants a request that was claimed once and for good, and whose
// client heard of lost data if, and only if, some was lost.
func (w *twins) checkEvents(twin *twinCopy) {
	events, _ := twin.events.Seen()
	claim := slices.IndexFunc(events, func(e event) bool { return e.Data["type"] == "claimed" })
	if claim < 0 {
		w.t.Fatalf("%s, no event tells of the claim", twin.name)
	}
	told := false
	for _, e := range events[claim:] {
		if e.Data["state"] != "claimed" || e.Data["epoch"] != 1.0 {
			w.t.Errorf("%s, the request did not stay claimed in its first epoch: %s", twin.name, e.Text)
		}
		told = told || e.Data["type"] == "notice" && e.Data["reason"] == "data_lost"
	}
	lost := slices.ContainsFunc(w.groups, func(group string) bool { return twin.kept(group) == keepsNothing })
	if lost != told {
		w.t.Errorf("%s, data was lost: %t, and a data_lost notice was sent: %t", twin.name, lost, told)
	}
}

// logHistories gives Usher's events and Nomad's task events, for a case that failed.
func (w *twins) logHistories() {
	const clock = "15:04:05.0"
	var text strings.Builder
	for _, twin := range w.copies() {
		fmt.Fprintf(&text, "\n== %s", twin.name)
		if twin.events != nil {
			events, _ := twin.events.Seen()
			for _, e := range events {
				fmt.Fprintf(&text, "\n%.10s %s", fmt.Sprint(e.Data["time"])[len("2006-01-02T"):], e.Name)
				for _, field := range []string{"stage", "stage_state", "reason", "detail", "failure"} {
					if value := e.Data[field]; value != nil {
						fmt.Fprint(&text, " ", value)
					}
				}
			}
		}
		for _, a := range w.allocations(twin) {
			fmt.Fprintf(&text, "\n%.8s of %s on %s is %s/%s: %s", a.ID, a.TaskGroup, a.NodeName, a.DesiredStatus, a.ClientStatus, a.DesiredDescription)
			for task, state := range a.TaskStates {
				for _, e := range state.Events {
					fmt.Fprintf(&text, "\n  %s %s %s: %s", timeOf(e).Format(clock), task, e.Type, e.DisplayMessage)
				}
			}
		}
	}
	w.t.Log(text.String())
}
