package stages

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/looplab/fsm"
)

// State is where a request or a stage is in its life.
type State string

// The states of a request.
const (
	RequestWaiting   State = "waiting"
	RequestStarting  State = "starting"
	RequestPending   State = "pending"
	RequestClaimed   State = "claimed"
	RequestStopping  State = "stopping"
	RequestReleased  State = "released"
	RequestCompleted State = "completed"
	RequestFailed    State = "failed"
)

// The states of a stage. Those from submitted to healthy are for a stage that
// has a workload.
const (
	StageWaiting   State = "waiting"
	StageSkipped   State = "skipped"
	StageApplying  State = "applying"
	StageSubmitted State = "submitted"
	StagePlaced    State = "placed"
	StageRunning   State = "running"
	StageHealthy   State = "healthy"
	StageDone      State = "done"
	StageDegraded  State = "degraded"
	StageFailed    State = "failed"
	StageStopping  State = "stopping"
	StageStopped   State = "stopped"
)

// Machine is a table of transitions. It only decides: the caller stores the
// outcome, so one Machine serves every request on every replica.
type Machine struct {
	first  State
	events fsm.Events
}

// RequestMachine returns the life of a request.
func RequestMachine() Machine {
	return Machine{RequestWaiting, fsm.Events{
		edge("admit", RequestStarting, RequestWaiting),
		edge("pause", RequestPending, RequestStarting),
		edge("resume", RequestStarting, RequestPending),
		edge("claim", RequestClaimed, RequestStarting),
		edge("stop", RequestStopping, RequestWaiting, RequestStarting, RequestPending, RequestClaimed),
		edge("release", RequestReleased, RequestStopping),
		edge("complete", RequestCompleted, RequestStopping),
		edge("fail", RequestFailed, RequestStopping),
		edge("start_over", RequestWaiting, RequestStopping),
		edge("retry", RequestWaiting, RequestFailed),
	}}
}

// StageMachine returns the life of one stage.
func StageMachine() Machine {
	underWay := []State{StageApplying, StageSubmitted, StagePlaced, StageRunning, StageHealthy}
	begun := append([]State{StageDone, StageDegraded, StageFailed}, underWay...)
	return Machine{StageWaiting, fsm.Events{
		edge("skip", StageSkipped, StageWaiting, StageStopped),
		edge("apply", StageApplying, append([]State{StageWaiting, StageSkipped, StageStopped}, begun...)...),
		edge("submit", StageSubmitted, StageApplying),
		edge("place", StagePlaced, StageSubmitted),
		edge("run", StageRunning, StagePlaced),
		edge("pass", StageHealthy, StageRunning),
		edge("finish", StageDone, StageApplying, StageHealthy),
		edge("degrade", StageDegraded, StageDone),
		edge("recover", StageDone, StageDegraded),
		edge("fail", StageFailed, append([]State{StageDone, StageDegraded, StageStopping}, underWay...)...),
		edge("stop", StageStopping, begun...),
		edge("remove", StageStopped, StageStopping),
	}}
}

func edge(event string, to State, from ...State) fsm.EventDesc {
	desc := fsm.EventDesc{Name: event, Dst: string(to)}
	for _, state := range from {
		desc.Src = append(desc.Src, string(state))
	}
	return desc
}

// Next returns the state that an event leads to, or an error if the table does
// not allow the event in that state.
func (m Machine) Next(from State, event string) (State, error) {
	// A cancelled context wedges an FSM, so each decision gets a new one and a
	// context of its own. With no callbacks it cannot block.
	machine := fsm.NewFSM(string(from), m.events, nil)
	err := machine.Event(context.Background(), event)
	if err != nil && !errors.As(err, &fsm.NoTransitionError{}) {
		return from, fmt.Errorf("cannot %s when %s: %w", event, from, err)
	}
	return State(machine.Current()), nil
}

// Mermaid draws the table as a Mermaid state diagram.
func (m Machine) Mermaid() string {
	var b strings.Builder
	fmt.Fprintf(&b, "stateDiagram-v2\n    [*] --> %s\n", m.first)
	for _, event := range m.events {
		for _, from := range event.Src {
			fmt.Fprintf(&b, "    %s --> %s: %s\n", from, event.Dst, event.Name)
		}
	}
	return b.String()
}
