package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// check gathers all that is wrong with one template, so that its author sees it
// at once. Its maps are keyed by stage.
type check struct {
	*Planner
	template  *templates.Template
	described map[string]stages.Description
	configs   map[string]map[string]any
	ports     map[string][]string
	periodic  *Periodic

	problems []templates.Problem
	warnings []string
}

// Check holds a template against its kinds and against Nomad. What it refuses
// is a *templates.Error. The warnings include the template's own.
func (p *Planner) Check(ctx context.Context, template *templates.Template) ([]string, error) {
	c := &check{
		Planner: p, template: template, warnings: slices.Clone(template.Warnings),
		described: map[string]stages.Description{}, configs: map[string]map[string]any{}, ports: map[string][]string{},
	}
	for _, stage := range template.Stages {
		if err := c.checkStage(ctx, stage); err != nil {
			return nil, fmt.Errorf("check stage %q: %w", stage.Name, err)
		}
	}
	for _, stage := range template.Stages {
		c.checkConnections(stage)
		c.checkVolumes(stage)
	}
	for _, output := range template.OutputBlocks {
		for _, reference := range output.References {
			c.checkGiven(reference)
		}
	}
	if len(c.problems) > 0 {
		return c.warnings, &templates.Error{Problems: c.problems}
	}
	c.checkPool(ctx)
	return c.warnings, nil
}

// checkStage returns an error only for an outage.
func (c *check) checkStage(ctx context.Context, stage *templates.Stage) error {
	module, description, err := c.kinds.Module(ctx, stage.Kind)
	if errors.Is(err, kinds.ErrUnknown) {
		return c.refuseKind(ctx, stage)
	}
	if err != nil {
		return err
	}
	c.described[stage.Name] = description

	trial, err := c.template.Try(stage)
	if refused, ok := errors.AsType[*templates.Error](err); ok {
		for _, problem := range refused.Problems {
			c.report(problem, len(trial.Guessed) > 0)
		}
		return nil
	}
	if err != nil {
		return err
	}
	var config map[string]any
	if err := json.Unmarshal(trial.Config, &config); err != nil {
		return fmt.Errorf("decode the config: %w", err)
	}
	c.configs[stage.Name] = config

	schema, err := kinds.CompileSchema(description.Schema)
	if err != nil {
		return err
	}
	if !c.checkSchema(stage, schema, trial) {
		return nil
	}
	if err := c.checkPeriodic(ctx, stage, trial); err != nil {
		return err
	}
	return c.tryPlan(ctx, stage, module, trial)
}

func (c *check) refuseKind(ctx context.Context, stage *templates.Stage) error {
	all, err := c.kinds.List(ctx)
	var names []string
	for _, description := range all {
		names = append(names, description.Kind)
	}
	c.refuse(stage.File, stage.Line, "there is no kind of stage %q%s; an operator adds one with usher module add",
		stage.Kind, choices(stage.Kind, "kinds", names))
	return err
}

// checkSchema reports whether the config is fit to be shown to the module.
func (c *check) checkSchema(stage *templates.Stage, schema *kinds.Schema, trial templates.Trial) bool {
	faults := schema.Check(trial.Config)
	guessed := 0
	for _, fault := range faults {
		file, line := stage.Position(fault.Field)
		switch {
		case fault.Unknown:
			c.refuse(file, line, "stage %q: a %s stage has no field %q%s",
				stage.Name, stage.Kind, fault.Field, choices(fault.Field, "fields", schema.Fields()))
		case slices.Contains(trial.Guessed, fault.Field):
			guessed++ // the real value is checked before the module sees it
		case c.mustConnect(stage, fault.Field):
			// checkTaken says this better, with what could be connected.
		default:
			c.refuse(file, line, "stage %q: %s", stage.Name, fault.Message)
		}
	}
	if guessed > 0 && guessed == len(faults) {
		c.warn(stage, "its plan was not tried, since a sample value does not fit the kind's schema; give the input a default or options")
	}
	return len(faults) == 0
}

func (c *check) mustConnect(stage *templates.Stage, field string) bool {
	return slices.ContainsFunc(c.described[stage.Name].Takes, func(input stages.Input) bool {
		return input.Field == field && input.Min > 0
	})
}

func (c *check) refuse(file string, line int, format string, args ...any) {
	c.report(templates.Problem{File: file, Line: line, Message: fmt.Sprintf(format, args...)}, false)
}

// report refuses the template, or only warns if the problem may lie in a value
// that was made up for the check.
func (c *check) report(problem templates.Problem, doubtful bool) {
	switch {
	case doubtful:
		c.warnings = append(c.warnings, problem.String()+" (seen with sample values; real ones may work)")
	case !slices.Contains(c.problems, problem):
		c.problems = append(c.problems, problem)
	}
}
