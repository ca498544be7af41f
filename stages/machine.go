package stages

import (
	"context"
	"errors"
	"fmt"

	"github.com/looplab/fsm"
)

// State is where a request or a stage is in its life.
type State string

// The states of a request.
const (
	requestWaiting   State = "waiting"
	requestStarting  State = "starting"
	requestPending   State = "pending"
	requestClaimed   State = "claimed"
	requestStopping  State = "stopping"
	requestReleased  State = "released"
	requestCompleted State = "completed"
	requestFailed    State = "failed"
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
	return Machine{requestWaiting, fsm.Events{
		edge("admit", requestStarting, requestWaiting),
		edge("pause", requestPending, requestStarting),
		edge("resume", requestStarting, requestPending),
		edge("claim", requestClaimed, requestStarting),
		edge("stop", requestStopping, requestWaiting, requestStarting, requestPending, requestClaimed),
		edge("release", requestReleased, requestStopping),
		edge("complete", requestCompleted, requestStopping),
		edge("fail", requestFailed, requestStopping),
		edge("start_over", requestWaiting, requestStopping),
		edge("retry", requestWaiting, requestFailed),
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
