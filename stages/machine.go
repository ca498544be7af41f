package stages

import "github.com/usherq/usher/internal/base/machine"

// State is where a request or a stage is in its life.
type State string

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
	StageAsleep    State = "asleep"
)

// Machine is a table of transitions. It only decides: the caller stores the
// outcome, so one Machine serves every request on every replica.
type Machine struct {
	table machine.Table[State, string]
}

type move = machine.Move[State, string]

// RequestMachine returns the life of a request.
func RequestMachine() Machine {
	var moves []move
	for _, m := range machine.Request.Moves() {
		for _, from := range m.From {
			moves = append(moves, edge(string(m.On), State(m.To), State(from)))
		}
	}
	return Machine{machine.New(moves...)}
}

// StageMachine returns the life of one stage.
func StageMachine() Machine {
	underWay := []State{StageApplying, StageSubmitted, StagePlaced, StageRunning, StageHealthy}
	begun := append([]State{StageDone, StageDegraded, StageFailed, StageAsleep}, underWay...)
	return Machine{machine.New(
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
		edge("sleep", StageAsleep, StageStopping),
	)}
}

func edge(event string, to State, from ...State) move { return move{On: event, From: from, To: to} }

// Next returns the state that an event leads to, or an error if the table does
// not allow the event in that state.
func (m Machine) Next(from State, event string) (State, error) { return m.table.Next(from, event) }
