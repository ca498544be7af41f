package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// ColdPool returns a warning if a pool's members with these inputs would run none
// of the template's jobs, and otherwise "". It is silent about what it cannot plan.
func (p *Planner) ColdPool(ctx context.Context, template *templates.Template, inputs json.RawMessage) string {
	scope := templates.Scope{Inputs: inputs, Stages: map[string]templates.Outcome{}}
	// causes says, of each stage that waits for an owner, why it or an ancestor does.
	causes, first := map[string]string{}, ""
	for _, stage := range template.Stages {
		instance, err := template.Evaluate(stage.Name, scope)
		if err != nil {
			return ""
		}
		if !instance.Enabled || backstage.RunsOnRelease(stage) {
			scope.Stages[stage.Name] = templates.Outcome{Skipped: true}
			continue
		}
		cause, isJob := p.waitsForOwner(ctx, template, stage, instance)
		if i := slices.IndexFunc(stage.Parents, func(parent string) bool { return causes[parent] != "" }); i >= 0 {
			cause = causes[stage.Parents[i]]
		}
		switch causes[stage.Name] = cause; {
		case !isJob:
		case cause == "" && len(stage.OnFailureOf) == 0:
			return ""
		case first == "":
			first = cause
		}
	}
	if first == "" {
		return ""
	}
	return "the pool keeps room, but no job runs in it and a claim is no faster: every job waits for an owner, since " + first
}

// waitsForOwner says why the engine would leave a stage for whoever takes the member, if it would.
func (p *Planner) waitsForOwner(ctx context.Context, template *templates.Template, stage *templates.Stage, instance templates.Instance) (cause string, isJob bool) {
	module, description, err := p.kinds.Module(ctx, stage.Kind)
	var planned stages.Plan
	if err == nil && stage.JobFile == "" {
		request := stages.Request{Template: template.Name, Revision: template.Revision}
		if stage.Personal || description.Personal {
			request.ID, request.Owner = "placeholder", "placeholder"
		}
		planned, _ = module.Plan(ctx, stages.Call{ // Check reports a module that is away.
			Request: request, Stage: stage.Name, Action: stages.Create, Config: instance.Config, Provisional: true,
		})
	}
	switch {
	case description.Personal:
		cause = fmt.Sprintf("stage %q is of the kind %s, which must know who asked", stage.Name, stage.Kind)
	case stage.Personal:
		cause = fmt.Sprintf("stage %q uses request.*", stage.Name)
	case len(planned.Tasks) > 0:
		cause = fmt.Sprintf("stage %q needs an approval", stage.Name)
	}
	return cause, stage.JobFile != "" || planned.Workload != nil
}

// checkPool warns once, however many of the pool's sets of inputs leave it cold.
func (c *check) checkPool(ctx context.Context) {
	if c.template.Pool == nil {
		return
	}
	for _, inputs := range c.template.Pool.Inputs {
		if warning := c.ColdPool(ctx, c.template, inputs); warning != "" {
			c.warnings = append(c.warnings, warning)
			return
		}
	}
}
