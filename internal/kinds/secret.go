package kinds

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/usherq/usher/stages"
)

const defaultSecretLength = 32

// Secret is the kind "secret". It keeps three values. A server that accepts all
// three and a client that sends the current one still agree when only one of
// them has heard of a rotation.
type Secret struct{ stages.Base }

type secretState struct {
	Previous string `json:"previous"`
	Current  string `json:"current"`
	Next     string `json:"next"`
}

// Describe implements stages.Module.
func (Secret) Describe(context.Context) (stages.Description, error) { return describeBuiltIn("secret") }

// Apply generates the values once. A new length applies to those made later.
func (Secret) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	state, _, err := loadSecret(call)
	if err != nil {
		return stages.Result{}, err
	}
	kept, err := json.Marshal(state)
	return stages.Result{
		Status:  stages.Done,
		State:   kept,
		Outputs: map[string]any{"previous": state.Previous, "current": state.Current, "next": state.Next},
	}, err
}

// Notify turns the values when asked to.
func (Secret) Notify(_ context.Context, call stages.Call, event stages.Event) (stages.Reaction, error) {
	if event.Type != stages.EventRotate {
		return stages.Reaction{}, nil
	}
	state, length, err := loadSecret(call)
	if err != nil {
		return stages.Reaction{}, err
	}
	kept, err := json.Marshal(secretState{Previous: state.Current, Current: state.Next, Next: randomText(length)})
	return stages.Reaction{State: kept, Apply: true}, err
}

// loadSecret returns the kept values, or new ones, and the configured length.
func loadSecret(call stages.Call) (secretState, int, error) {
	config := struct{ Length int }{defaultSecretLength}
	if f := decodeConfig(call, &config); f != nil {
		return secretState{}, 0, f
	}
	n := config.Length
	state := secretState{Previous: randomText(n), Current: randomText(n), Next: randomText(n)}
	if len(call.State) > 0 {
		if err := json.Unmarshal(call.State, &state); err != nil {
			return state, n, fmt.Errorf("decode the state of secret %q: %w", call.Stage, err)
		}
	}
	return state, n, nil
}

// randomText returns letters and digits, which need no quoting anywhere. Each
// carries five bits.
func randomText(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return text.String()[:length]
}
