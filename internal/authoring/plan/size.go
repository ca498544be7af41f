package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/kinds/remote"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// Size is what a request needs before it can start.
type Size struct {
	// Stages is keyed by name.
	Stages map[string][]jobs.Demand
	// Volumes has those that its stages give. The demands name them by reference.
	Volumes []volumeref.Ref
	// PlaceTimeout is the shortest that a stage sets, or zero.
	PlaceTimeout time.Duration
	// Tasks are demanded by stages with no parents, so they can be asked for
	// before admission.
	Tasks []queue.Task
	// Failure names a stage that cannot be made; with the class pending, not now.
	Failure *failure.Failure
	// Partial is set if a stage was refused without that being the request's
	// failure. Other requests of the shape may then need more.
	Partial bool
	// Volatile is set if a module outside Usher was asked, which may answer otherwise another time.
	Volatile bool

	secrets sensitive.Secrets
}

// sizing is one request that is being sized.
type sizing struct {
	*Planner
	template *templates.Template
	scope    templates.Scope
	request  stages.Request
	// plugins has that of each volume, by its reference.
	plugins map[string]string
}

// Size plans every stage that may run. A stage whose outcome is in the scope is
// planned too, and its children see its real outputs. An error is an outage.
func (p *Planner) Size(ctx context.Context, template *templates.Template, scope templates.Scope, request stages.Request) (Size, error) {
	size := Size{Stages: map[string][]jobs.Demand{}}
	size.secrets.Add(template.Secrets(scope.Inputs)...)
	outcomes := map[string]templates.Outcome{}
	maps.Copy(outcomes, scope.Stages)
	scope.Stages = outcomes
	s := sizing{p, template, scope, request, map[string]string{}}

	for _, stage := range template.Stages {
		instance, err := template.Evaluate(stage.Name, scope)
		if err == nil && !instance.Enabled {
			outcomes[stage.Name] = templates.Outcome{Skipped: true}
			continue
		}
		if err == nil {
			size.secrets.Add(instance.Secrets...)
			instance.Provisional = instance.Provisional || size.usesStandIn(stage)
			err = s.sizeStage(ctx, &size, stage, instance)
			s.noteVolume(&size, stage, instance)
		}
		f, refused := errors.AsType[*failure.Failure](err)
		if err != nil && !refused {
			return Size{}, fmt.Errorf("size stage %q: %w", stage.Name, err)
		}
		if refused && certain(stage, instance, f) {
			size.fail(stage, *f)
		} else if refused {
			size.Partial = true
		}
	}
	// The engine knows all the first stages' secrets by the time that it words a task.
	for i, task := range size.Tasks {
		size.Tasks[i].Title = size.secrets.Mask(task.Title)
	}
	return size, nil
}

func (s sizing) sizeStage(ctx context.Context, size *Size, stage *templates.Stage, instance templates.Instance) error {
	module, description, err := s.kinds.Module(ctx, stage.Kind)
	if errors.Is(err, kinds.ErrUnknown) {
		return kinds.Unregistered(stage.Kind)
	}
	if err != nil {
		return err
	}
	_, outside := module.(*remote.Module)
	size.Volatile = size.Volatile || outside
	call := stages.Call{
		Request: s.request, Stage: stage.Name, Action: stages.Create, Config: instance.Config, Provisional: instance.Provisional,
	}
	planned, err := module.Plan(ctx, call)
	if err != nil {
		return err
	}
	if len(stage.Parents) == 0 && !instance.Provisional {
		size.Tasks = append(size.Tasks, Tasks(stage, planned, nil)...)
	}
	if planned.Workload != nil {
		if err := size.add(stage.Name, planned.Workload); err != nil {
			return err
		}
	}
	if demands := size.Stages[stage.Name]; (instance.Provisional || stage.Personal) && slices.ContainsFunc(demands, hasVolumes) {
		twin, err := twinJob(ctx, module, s.template, s.scope, call)
		if err != nil {
			return err
		}
		if twin != nil {
			dropOwnVolumes(demands, twin)
		}
	}
	// A pool leaves a personal stage for whoever takes the member.
	if planned.Failure != nil && (s.request.ID != "" || !description.Personal) {
		return planned.Failure
	}
	return nil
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
func (s *Size) fail(stage *templates.Stage, f failure.Failure) {
	if s.Failure == nil || s.Failure.Class == failure.Pending && f.Class != failure.Pending {
		f.Stage, f.Detail = stage.Name, s.secrets.Mask(f.Detail)
		s.Failure = &f
	}
}

// certain reports whether a stage's failure must be the request's. Otherwise it
// is left for the engine to meet, or not, with the real values.
func certain(stage *templates.Stage, instance templates.Instance, f *failure.Failure) bool {
	mayNotRun := len(stage.OnFailureOf) > 0 ||
		slices.ContainsFunc(stage.References, func(r templates.Reference) bool { return r.Field == "when" })
	return !mayNotRun && !Excused(stage, instance, f)
}

// Excused reports whether a stage may do well enough in spite of its plan's
// failure: a placeholder may be all that is wrong, or a fall-back make it good.
func Excused(stage *templates.Stage, instance templates.Instance, f *failure.Failure) bool {
	return stage.HasFallBack || instance.Provisional && aboutValues(f)
}
