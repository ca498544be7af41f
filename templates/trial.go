package templates

import (
	"encoding/json"
	"slices"
)

// Trial is a stage as far as it can be worked out when it is pushed.
type Trial struct {
	// Config is as in Instance.
	Config json.RawMessage
	// Guessed names the fields of Config that rest on a sample or a placeholder.
	// What is wrong with one of those may be right in every real request.
	Guessed []string
}

// Try evaluates a stage with SampleInputs and before any other has run. Unlike
// Evaluate, it gives the config of a stage that would not run, too. Guessed is
// set beside an error that a guess may have caused.
func (t *Template) Try(stage *Stage) (Trial, error) {
	r, err := t.newRun(Scope{Inputs: t.SampleInputs()})
	if err != nil {
		return Trial{}, err
	}
	enabled, _, conditionErr := r.enabled(stage)
	var trial Trial
	for _, key := range stage.config.keys {
		if t.guessed(stage.config.fields[key], enabled) {
			trial.Guessed = append(trial.Guessed, key)
		}
	}
	if conditionErr != nil {
		if !t.guessed(stage.when, true) {
			return Trial{}, conditionErr
		}
		trial.Guessed = append(trial.Guessed, "when")
	}
	instance, err := r.unconditionally(stage)
	trial.Config = instance.Config
	if err == nil {
		return trial, nil
	}
	var certain error
	stage.config.leaves(nil, func(_ []string, leaf *value) {
		if certain == nil && !t.guessed(leaf, enabled) {
			_, certain = r.exact.run(leaf.metered)
		}
	})
	if certain != nil {
		return Trial{}, certain
	}
	return trial, err
}

// unconditionally works out a stage as if it were sure to run.
func (r *run) unconditionally(stage *Stage) (Instance, error) {
	unconditional := *stage
	unconditional.when, unconditional.OnFailureOf = nil, nil
	return r.instance(&unconditional)
}

// guessed trusts the default of an input only if the stage runs with defaults.
func (t *Template) guessed(v *value, enabled bool) bool {
	guessed := v.uses("stage") || v.uses("request")
	v.leaves(nil, func(_ []string, leaf *value) {
		for _, traversal := range leaf.expr.Variables() {
			path := pathOf(traversal)
			guessed = guessed || path[0] == "input" && slices.ContainsFunc(t.Inputs, func(in *Input) bool {
				return (len(path) == 1 || in.Name == path[1]) && (in.Required || !enabled)
			})
		}
	})
	return guessed
}
