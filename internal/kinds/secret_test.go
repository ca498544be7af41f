package kinds

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/stages"
)

func TestASecretStaysUntilItIsRotatedAndThenMovesUpOne(t *testing.T) {
	call := callWith(t, map[string]any{"length": 40})
	apply := func() map[string]any {
		result, err := Secret{}.Apply(t.Context(), call)
		must(t, err)
		call.State = result.State
		return result.Outputs
	}
	notify := func(event stages.Event) {
		reaction, err := Secret{}.Notify(t.Context(), call, event)
		must(t, err)
		if reaction.State != nil {
			call.State = reaction.State
		}
	}

	first := apply()
	if current, _ := first["current"].(string); len(current) != 40 || current == first["next"] || current == first["previous"] {
		t.Fatalf("the values are %v", first)
	}
	notify(stages.Event{Type: stages.EventFlag})
	if diff := cmp.Diff(first, apply()); diff != "" {
		t.Errorf("the values changed unasked: %s", diff)
	}

	notify(stages.Event{Type: stages.EventRotate})
	second := apply()
	if second["previous"] != first["current"] || second["current"] != first["next"] || second["next"] == first["next"] {
		t.Errorf("one rotation led from %v to %v", first, second)
	}
}
