package templates

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/usherq/usher/failure"
)

// Instance is a stage as it stands in one scope.
type Instance struct {
	// Enabled says that the stage is on a branch that was taken, and that when and
	// on_failure_of let it run or cannot be decided yet. A stage that is not
	// enabled has an empty config.
	Enabled bool
	// Provisional says that something was not known yet, and that Config holds
	// placeholders for it.
	Provisional bool
	// Config is a canonical JSON object, without the attributes that are null.
	// Masked is the same with Mask for what is sensitive.
	Config, Masked json.RawMessage
	// Secrets holds the sensitive texts in Config.
	Secrets []string
}

// Outputs is the value of a template's output blocks.
type Outputs struct {
	// Values holds the real values, sensitive ones too.
	Values map[string]any
	// Sensitive names the values to mask, and Secrets holds the texts in them.
	Sensitive, Secrets []string
}

// Evaluate works out a stage's config. The error is both a *failure.Failure
// and an *Error.
func (t *Template) Evaluate(name string, scope Scope) (Instance, error) {
	stage := t.Stage(name)
	if stage == nil {
		return Instance{}, invalidConfig(name, fmt.Errorf("template %q has no stage %q", t.Name, name))
	}
	r, err := t.newRun(scope)
	if err != nil {
		return Instance{}, invalidConfig(name, err)
	}
	if r.cutOff(stage) || r.untaken(stage, map[string]bool{}) {
		return disabled(), nil
	}
	instance, err := r.instance(stage)
	if err != nil {
		return Instance{}, invalidConfig(name, err)
	}
	return instance, nil
}

func disabled() Instance {
	return Instance{Config: json.RawMessage("{}"), Masked: json.RawMessage("{}")}
}

func (r *run) instance(stage *Stage) (Instance, error) {
	enabled, decided, err := r.enabled(stage)
	if err != nil || !enabled {
		return disabled(), err
	}
	instance := Instance{Enabled: true, Provisional: !decided}
	config, err := stage.config.build(nil, func(path []string, leaf *value) (cty.Value, error) {
		val, err := r.exact.run(leaf.metered)
		if err != nil {
			return val, r.explainAbsence(leaf, err)
		}
		if !val.IsWhollyKnown() {
			instance.Provisional = true
			val = r.placeholder(leaf, val, stage.wants(path))
		}
		return val, nil
	})
	if err != nil {
		return Instance{}, err
	}
	config = withoutNulls(config)
	if stage.job != nil {
		fields := config.AsValueMap()
		if vars, ok := fields["vars"]; ok {
			fields["vars"] = withoutNulls(vars)
		}
		config = cty.ObjectVal(fields)
	}
	instance.Config, instance.Masked = stage.encode(plain(config)), stage.encode(masked(config))
	instance.Secrets = distinct(secretsIn(nil, config, false))
	return instance, nil
}

func (s *Stage) encode(config any) json.RawMessage {
	if fields, ok := config.(map[string]any); ok && s.job != nil {
		fields["source"] = s.job.text
	}
	return encodeJSON(config)
}

// wants gives the type that the job file declares for a path in the config.
func (s *Stage) wants(path []string) cty.Type {
	if s.job != nil && len(path) == 2 && path[0] == "vars" {
		if variable := s.job.variable(path[1]); variable != nil {
			if variable.kind == cty.DynamicPseudoType && !variable.required {
				return variable.fallback.Type()
			}
			return variable.kind
		}
	}
	return cty.DynamicPseudoType
}

// withoutNulls drops an object's null fields, which leaves them their defaults.
func withoutNulls(object cty.Value) cty.Value {
	bare, marks := object.Unmark()
	if bare.IsNull() || !bare.Type().IsObjectType() && !bare.Type().IsMapType() {
		return object
	}
	fields := bare.AsValueMap()
	maps.DeleteFunc(fields, func(_ string, field cty.Value) bool { return field.IsNull() })
	return cty.ObjectVal(fields).WithMarks(marks)
}

func (r *run) enabled(stage *Stage) (enabled, decided bool, err error) {
	failed, open := len(stage.OnFailureOf) == 0, false
	for _, name := range stage.OnFailureOf {
		outcome, ran := r.scope.Stages[name]
		failed, open = failed || outcome.Failed, open || !ran
	}
	if stage.when == nil || !failed && !open {
		return failed || open, failed || !open, nil
	}
	val, err := r.exact.value(stage.when)
	if err != nil {
		return false, false, r.explainAbsence(stage.when, err)
	}
	val, _ = val.UnmarkDeep()
	if val, err = convert.Convert(val, cty.Bool); err != nil || val.IsNull() {
		return false, false, problemAt(stage.when.at, "when must be true or false")
	}
	return !val.IsKnown() || val.True(), val.IsKnown() && failed, nil
}

// absentStage names a stage that a value refers to and that left no outputs.
func (r *run) absentStage(v *value) (name string) {
	v.leaves(nil, func(_ []string, leaf *value) {
		for _, traversal := range leaf.expr.Variables() {
			if path := pathOf(traversal); path[0] == "stage" {
				if outcome := r.scope.Stages[path[1]]; outcome.Skipped || outcome.Failed {
					name = path[1]
				}
			}
		}
	})
	return name
}

func (r *run) explainAbsence(v *value, err error) error {
	if name := r.absentStage(v); name != "" {
		return problemAt(v.at, "stage %q was skipped or failed, so it has no outputs; give this stage the same condition, or fall back with try(stage.%[1]s.…, OTHER)", name)
	}
	return err
}

// Outputs works out the output blocks. It leaves out those that are not known
// yet, and those that need a stage that was skipped or failed. The error is
// both a *failure.Failure and an *Error.
func (t *Template) Outputs(scope Scope) (Outputs, error) {
	r, err := t.newRun(scope)
	if err != nil {
		return Outputs{}, invalidConfig("", err)
	}
	outputs := Outputs{Values: map[string]any{}}
	for _, output := range t.OutputBlocks {
		val, err := r.exact.value(output.value)
		if err != nil && r.absentStage(output.value) == "" {
			return Outputs{}, invalidConfig("", err)
		}
		if err != nil || !val.IsWhollyKnown() {
			continue
		}
		outputs.Values[output.Name] = plain(val)
		if output.Sensitive || val.ContainsMarked() {
			outputs.Sensitive = append(outputs.Sensitive, output.Name)
			outputs.Secrets = secretsIn(outputs.Secrets, val, output.Sensitive)
		}
	}
	outputs.Secrets = distinct(outputs.Secrets)
	return outputs, nil
}

// evaluationError is a failure to the engine, and a list of problems to an author.
type evaluationError struct {
	failure  *failure.Failure
	problems *Error
}

func (e *evaluationError) Error() string   { return e.failure.Error() }
func (e *evaluationError) Unwrap() []error { return []error{e.failure, e.problems} }

func invalidConfig(stage string, cause error) error {
	var p problems
	p.addError(lineOf("", 0), cause)
	refused := &Error{p.list}
	f := failure.New(failure.InvalidConfig, "%s", refused)
	f.Stage = stage
	return &evaluationError{f, refused}
}
