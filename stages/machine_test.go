package stages

import (
	"slices"
	"testing"
)

// walk returns where each event leads from a state.
func walk(m Machine, from State) []State {
	var states []State
	for _, event := range m.events {
		if next, err := m.Next(from, event.Name); err == nil {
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
		"stopping":  {"completed", "failed", "released", "waiting"},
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
		reached := []State{m.first}
		for i := 0; i < len(reached); i++ {
			for _, next := range walk(m, reached[i]) {
				if !slices.Contains(reached, next) {
					reached = append(reached, next)
				}
			}
		}
		for _, event := range m.events {
			for _, from := range event.Src {
				if !slices.Contains(reached, State(from)) {
					t.Errorf("%q starts from %q, which nothing leads to", event.Name, from)
				}
			}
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
