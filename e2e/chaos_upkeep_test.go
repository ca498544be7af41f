package e2e

import (
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
)

// These faults are an operator's everyday work. None of them excuses a failure.

func (c *chaosRun) restartAllocation(f fault) bool {
	return c.upsetService(f, func(a *nomad.Allocation) error { return c.usher.Stack.Nomad().Allocations().Restart(a, "", nil) })
}

func (c *chaosRun) restartConsulAgent(f fault) bool {
	agent := c.clients[f.pick%len(c.clients)].Consul
	return c.interrupt(agent, (*devstack.Server).Stop, f)
}

// collectGarbage has Nomad forget all that has ended, five times a second.
func (c *chaosRun) collectGarbage(f fault) bool {
	for until := time.Now().Add(f.length); ; time.Sleep(200 * time.Millisecond) {
		if !keepTrying(func() bool { return c.usher.Stack.Nomad().System().GarbageCollect() == nil }) {
			return false
		}
		c.mu.Lock()
		c.collected = time.Now()
		c.mu.Unlock()
		if time.Now().After(until) {
			return true
		}
	}
}

// drainNode gives a node's allocations the fault's length to leave, and makes
// the node eligible again once the drain has ended.
func (c *chaosRun) drainNode(f fault) bool {
	agents := c.clients
	if server := c.usher.Stack.NomadServer; server.NodeID != "" {
		agents = append([]*devstack.Agent{server}, agents...)
	}
	node := agents[f.pick%len(agents)]
	defer c.lock(node)()
	nodes := c.usher.Stack.Nomad().Nodes()
	began := keepTrying(func() bool {
		if !c.noteCutOff(node) {
			return false
		}
		_, err := nodes.UpdateDrain(node.NodeID, &nomad.DrainSpec{Deadline: f.length + time.Millisecond}, false, nil)
		return err == nil
	})
	return began && keepTrying(func() bool {
		state, _, err := nodes.Info(node.NodeID, nil)
		if err != nil || !c.noteCutOff(node) || state.DrainStrategy != nil {
			return false
		}
		_, err = nodes.ToggleEligibility(node.NodeID, true, nil)
		return err == nil
	})
}

// noteCutOff marks what runs on a node under a drain, and unmarks what has ended by itself.
func (c *chaosRun) noteCutOff(node *devstack.Agent) bool {
	allocations, _, err := c.usher.Stack.Nomad().Nodes().Allocations(node.NodeID, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range allocations {
		c.cutOff[a.ID] = !a.ClientTerminalStatus() || a.DesiredTransition.ShouldMigrate()
	}
	return err == nil
}
