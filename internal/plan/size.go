package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// Size is what a request needs before it can start. Its maps are keyed by stage.
type Size struct {
	Stages map[string][]jobs.Demand
	// PlaceTimeout is the shortest that a stage sets, or zero.
	PlaceTimeout time.Duration
	// Tasks are demanded by stages with no parents, so they can be asked for
	// before admission.
	Tasks map[string][]stages.Task
	// Failure names a stage that cannot be made; with the class pending, not now.
	Failure *failure.Failure
	// Partial is set if a stage was refused without that being the request's
	// failure. Other requests of the shape may then need more.
	Partial bool
}

// Size plans every stage that may run. A stage whose outcome is in the scope is
// planned too, and its children see its real outputs. An error is an outage.
func (p *Planner) Size(ctx context.Context, template *templates.Template, scope templates.Scope, request stages.Request) (Size, error) {
	size := Size{Stages: map[string][]jobs.Demand{}, Tasks: map[string][]stages.Task{}}
	outcomes := map[string]templates.Outcome{}
	maps.Copy(outcomes, scope.Stages)
	scope.Stages = outcomes

	for _, stage := range template.Stages {
		instance, err := template.Evaluate(stage.Name, scope)
		if err == nil && !instance.Enabled {
			outcomes[stage.Name] = templates.Outcome{Skipped: true}
			continue
		}
		if err == nil {
			err = p.sizeStage(ctx, &size, stage, instance, request)
		}
		f, refused := errors.AsType[*failure.Failure](err)
		if err != nil && !refused {
			return Size{}, fmt.Errorf("size stage %q: %w", stage.Name, err)
		}
		if refused && certain(template, stage, instance, f) {
			size.fail(stage, instance, *f)
		} else if refused {
			size.Partial = true
		}
	}
	return size, nil
}

func (p *Planner) sizeStage(ctx context.Context, size *Size, stage *templates.Stage, instance templates.Instance, request stages.Request) error {
	module, description, err := p.kinds.Module(ctx, stage.Kind)
	if errors.Is(err, kinds.ErrUnknown) {
		return failure.New(failure.ModuleAway, "no module is registered for the kind %q; an operator adds one with usher module add", stage.Kind)
	}
	if err != nil {
		return err
	}
	planned, err := module.Plan(ctx, stages.Call{
		Request: request, Stage: stage.Name, Action: stages.Create, Config: instance.Config, Provisional: instance.Provisional,
	})
	if err != nil {
		return err
	}
	if len(planned.Tasks) > 0 && len(stage.Parents) == 0 && !instance.Provisional {
		size.Tasks[stage.Name] = Tasks(stage, instance, planned)
	}
	if planned.Workload != nil {
		if err := size.add(stage.Name, planned.Workload); err != nil {
			return err
		}
	}
	// A pool leaves a personal stage for whoever takes the member.
	if planned.Failure != nil && (request.ID != "" || !description.Personal) {
		return planned.Failure
	}
	return nil
}

// Tasks returns a plan's tasks as they are put to approvers: with no secret in
// the title, and with the stage's timeout unless theirs is shorter.
func Tasks(stage *templates.Stage, instance templates.Instance, planned stages.Plan) []stages.Task {
	tasks := slices.Clone(planned.Tasks)
	for i, task := range tasks {
		tasks[i].Title = mask(task.Title, instance.Secrets)
		if limit := stages.Duration(stage.Timeout); limit > 0 && (task.Timeout == 0 || limit < task.Timeout) {
			tasks[i].Timeout = limit
		}
	}
	return tasks
}

func (s *Size) add(stage string, workload *stages.Workload) error {
	job, err := jobs.Decode(workload.Job)
	if err != nil {
		return err
	}
	s.Stages[stage] = jobs.Demands(job)
	if limit := time.Duration(workload.PlaceTimeout); limit > 0 && (s.PlaceTimeout == 0 || limit < s.PlaceTimeout) {
		s.PlaceTimeout = limit
	}
	return nil
}

// fail keeps the first failure, unless it would only have the request wait for
// one that ends it.
func (s *Size) fail(stage *templates.Stage, instance templates.Instance, f failure.Failure) {
	if s.Failure == nil || s.Failure.Class == failure.Pending && f.Class != failure.Pending {
		f.Stage, f.Detail = stage.Name, mask(f.Detail, instance.Secrets)
		s.Failure = &f
	}
}

// certain reports whether a stage's failure must be the request's. Otherwise it
// is left for the engine to meet, or not, with the real values.
func certain(template *templates.Template, stage *templates.Stage, instance templates.Instance, f *failure.Failure) bool {
	mayNotRun := len(stage.OnFailureOf) > 0 ||
		slices.ContainsFunc(stage.References, func(r templates.Reference) bool { return r.Field == "when" })
	hasFallBack := slices.ContainsFunc(template.Stages, func(other *templates.Stage) bool {
		return slices.Contains(other.OnFailureOf, stage.Name)
	})
	fromPlaceholder := instance.Provisional && aboutValues(f)
	return !mayNotRun && !hasFallBack && !fromPlaceholder
}

// mask replaces the longest secrets first, since one may hold another.
func mask(text string, secrets []string) string {
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, templates.Mask)
		}
	}
	return text
}
