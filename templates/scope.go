package templates

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Scope is what a template's expressions can refer to.
type Scope struct {
	// Inputs is what Bind returned.
	Inputs json.RawMessage
	// RequestID and Owner are unknown if both are empty, as in a warm pool.
	RequestID, Owner string
	// Stages has no entry for a stage that has not run yet.
	Stages map[string]Outcome
}

// Outcome is how a stage ended.
type Outcome struct {
	// Outputs is ignored if the stage was skipped or failed, so that try() can
	// fall back to another's.
	Outputs map[string]any
	// Sensitive names the outputs to mask.
	Sensitive       []string
	Skipped, Failed bool
	// Failure is what stage.NAME.failure gives.
	Failure string
}

// A run evaluates a template in one scope.
type run struct {
	t     *Template
	scope Scope
	// exact leaves unknown what is not known yet.
	exact *evaluator
	// sampled, made on first use, has placeholders for that.
	sampled *evaluator
	// varied asks for other placeholders than usual.
	varied bool
}

func (t *Template) newRun(scope Scope) (*run, error) {
	inputs, err := t.inputValues(scope.Inputs)
	if err != nil {
		return nil, err
	}
	stages := make(map[string]cty.Value, len(t.Stages))
	for _, stage := range t.Stages {
		stages[stage.Name] = cty.DynamicVal
		if outcome, ran := scope.Stages[stage.Name]; ran {
			if stages[stage.Name], err = outcome.value(); err != nil {
				return nil, problemAt(lineOf(stage.File, stage.Line), "the outputs of stage %q cannot be used: %s", stage.Name, err)
			}
		}
	}
	request := requestValue(cty.StringVal(scope.RequestID), cty.StringVal(scope.Owner))
	if scope.RequestID == "" && scope.Owner == "" {
		request = requestValue(cty.UnknownVal(cty.String), cty.UnknownVal(cty.String))
	}
	variables := map[string]cty.Value{"input": inputs, "request": request, "stage": cty.ObjectVal(stages)}
	return &run{t: t, scope: scope, exact: newEvaluator(maxWork, variables)}, nil
}

func requestValue(id, owner cty.Value) cty.Value {
	return cty.ObjectVal(map[string]cty.Value{"id": id, "owner": owner})
}

func (t *Template) inputValues(bound json.RawMessage) (cty.Value, error) {
	fields, values := fieldsOf(bound), make(map[string]cty.Value, len(t.Inputs))
	for _, in := range t.Inputs {
		field, given := fields[in.Name]
		if !given {
			field = in.fallback
		}
		val, err := parseJSON(field)
		if err == nil {
			val, err = convert.Convert(val, in.kind)
		}
		if err != nil {
			return cty.NilVal, problemAt(lineOf("", 0), "input %q is not a %s", in.Name, in.Type)
		}
		if in.Sensitive {
			val = val.Mark(sensitiveMark{})
		}
		values[in.Name] = val
	}
	return cty.ObjectVal(values), nil
}

func (o Outcome) value() (cty.Value, error) {
	fields := map[string]cty.Value{"failure": cty.StringVal(o.Failure)}
	if o.Skipped || o.Failed {
		return cty.ObjectVal(fields), nil
	}
	for name, output := range o.Outputs {
		val, err := parseJSON(encodeJSON(output))
		if err != nil {
			return cty.NilVal, fmt.Errorf("%s: %w", name, err)
		}
		if slices.Contains(o.Sensitive, name) {
			val = val.Mark(sensitiveMark{})
		}
		fields[name] = val
	}
	return cty.ObjectVal(fields), nil
}
