package stages

import (
	"slices"
	"testing"
)

// walk returns where each event leads from a state.
func walk(m Machine, from State) []State {
	var states []State
	for _, move := range m.table.Moves() {
		if next, err := m.Next(from, move.On); err == nil {
			states = append(states, next)
		}
	}
	slices.Sort(states)
	return slices.Compact(states)
}

func TestRequestMachineIsTheDocumentedLife(t *testing.T) {
	for from, want := range map[State][]State{
		"waiting":   {"starting", "stopping"},
		"starting":  {"claimed", "pending", "stopping"},
		"pending":   {"starting", "stopping"},
		"claimed":   {"stopping"},
		"stopping":  {"asleep", "completed", "failed", "released", "waiting"},
		"asleep":    {"stopping", "waiting"},
		"failed":    {"waiting"},
		"released":  nil,
		"completed": nil,
	} {
		if got := walk(RequestMachine(), from); !slices.Equal(got, want) {
			t.Errorf("%s leads to %v, want %v", from, got, want)
		}
	}
}

// The library accepts a misspelt state, which would show here as one that is
// never reached.
func TestEveryStateInATableIsReached(t *testing.T) {
	for _, m := range []Machine{RequestMachine(), StageMachine()} {
		if states := m.table.Unreachable("waiting"); states != nil {
			t.Errorf("moves start from %q, which nothing leads to", states)
		}
	}
}

func TestStageMayBeAppliedAgainButNotSkipAhead(t *testing.T) {
	if next, err := StageMachine().Next(StageApplying, "apply"); err != nil || next != StageApplying {
		t.Errorf("applying again gave %q, %v", next, err)
	}
	if next, err := StageMachine().Next(StageSubmitted, "finish"); err == nil || next != StageSubmitted {
		t.Errorf("finishing a stage that is not healthy gave %q, %v", next, err)
	}
}
