package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// A rendering belongs to no real environment.
const renderedEnvironment, renderedInstallation = "environment", "usher"

// Render composes the stages in order, as the engine would, and sends nothing
// to Nomad but job files to be parsed.
func (p *Planner) Render(ctx context.Context, template *templates.Template, inputs json.RawMessage) ([]wire.Rendered, error) {
	ledger := workload.NewLedger(renderedEnvironment, template.Name)
	scope := templates.Scope{Inputs: inputs, Stages: map[string]templates.Outcome{}}
	var secrets sensitive.Secrets
	secrets.Add(template.Secrets(inputs)...)
	all := make([]wire.Rendered, len(template.Stages))
	for i, stage := range template.Stages {
		instance, err := template.Evaluate(stage.Name, scope)
		if err != nil {
			return nil, err
		}
		all[i] = wire.Rendered{Stage: stage.Name, Kind: stage.Kind, Skipped: !instance.Enabled, Provisional: instance.Provisional}
		if !instance.Enabled {
			scope.Stages[stage.Name] = templates.Outcome{Skipped: true}
			continue
		}
		secrets.Add(instance.Secrets...)
		job, err := p.renderStage(ctx, &ledger, template, stage, instance)
		if err == nil && job != nil {
			all[i].Job, err = readable(job, secrets)
		}
		if err != nil {
			return nil, fmt.Errorf("render stage %q: %w", stage.Name, err)
		}
	}
	return all, nil
}

func (p *Planner) renderStage(ctx context.Context, ledger *workload.Ledger, template *templates.Template,
	stage *templates.Stage, instance templates.Instance,
) (*api.Job, error) {
	refuse := func(cause error) error {
		f, ok := errors.AsType[*failure.Failure](cause)
		if !ok {
			f = failure.New(failure.InvalidConfig, "%v", cause)
		}
		problem := new(check).locate(stage, f)
		problem.Message = sensitive.Secrets(instance.Secrets).Mask(problem.Message)
		return &templates.Error{Problems: []templates.Problem{problem}}
	}
	module, _, err := p.kinds.Module(ctx, stage.Kind)
	if errors.Is(err, kinds.ErrUnknown) {
		return nil, refuse(err)
	}
	if err != nil {
		return nil, err
	}
	planned, err := module.Plan(ctx, stages.Call{
		Request: stages.Request{Template: template.Name, Revision: template.Revision},
		Stage:   stage.Name, Action: stages.Create, Config: instance.Config, Provisional: instance.Provisional,
	})
	switch {
	case err != nil:
		return nil, err
	case planned.Workload == nil && planned.Failure != nil && planned.Failure.Class != failure.Pending:
		return nil, refuse(planned.Failure)
	case planned.Workload == nil:
		return nil, nil
	}
	if err := ledger.Put(stage.Name, *planned.Workload, nil); err != nil {
		return nil, refuse(err)
	}
	jobs := ledger.Compose(renderedInstallation)
	return jobs[slices.IndexFunc(jobs, func(job *api.Job) bool { return *job.ID == ledger.Stages[stage.Name].Job })], nil
}

// readable returns a job as plain data, without secrets and without the nulls
// that make up most of it.
func readable(job *api.Job, secrets sensitive.Secrets) (any, error) {
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	var data any
	err = exact.Unmarshal(encoded, &data)
	return tidy(data, secrets), err
}

func tidy(data any, secrets sensitive.Secrets) any {
	switch data := data.(type) {
	case string:
		return secrets.Mask(data)
	case json.Number:
		if slices.Contains(secrets, data.String()) {
			return templates.Mask
		}
	case []any:
		for i, element := range data {
			data[i] = tidy(element, secrets)
		}
	case map[string]any:
		for key, field := range data {
			if data[key] = tidy(field, secrets); field == nil {
				delete(data, key)
			}
		}
	}
	return data
}
