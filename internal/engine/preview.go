package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// previewer works out the plan of one change. It reads the stored record, and
// changes nothing.
type previewer struct {
	*Engine
	*decide.Record
	work     queue.Work
	change   queue.Change
	template *templates.Template

	// known has the outcomes of the stages that the change leaves alone. Assumed
	// has those of the others too, as if they stayed the same.
	known, assumed map[string]templates.Outcome
	needs          map[string][]jobs.Demand
	plan           Plan
}

// preview plans a change to an environment. An error is an outage.
func (e *Engine) preview(ctx context.Context, environment string, change queue.Change) (Plan, error) {
	work, err := e.Queue.Inspect(ctx, environment)
	if err != nil {
		return Plan{}, err
	}
	return e.previewOf(ctx, environment, work, change)
}

func (e *Engine) previewOf(ctx context.Context, environment string, work queue.Work, change queue.Change) (Plan, error) {
	p := &previewer{
		Engine: e, work: work, change: change,
		known: map[string]templates.Outcome{}, assumed: map[string]templates.Outcome{}, needs: map[string][]jobs.Demand{},
	}
	var err error
	if p.Record, err = decide.Decode(environment, work); err != nil {
		return Plan{}, err
	}
	if p.template, err = e.Templates.Pinned(ctx, change.Pins); err != nil {
		return Plan{}, err
	}
	if len(work.Needs) > 0 {
		if err := json.Unmarshal(work.Needs, &p.needs); err != nil {
			return Plan{}, fmt.Errorf("read the environment's needs: %w", err)
		}
	}
	p.Secrets.Add(p.template.Secrets(change.RawInputs())...)

	for _, def := range p.template.Stages {
		if err := p.planStage(ctx, def); err != nil {
			return Plan{}, fmt.Errorf("plan stage %q: %w", def.Name, err)
		}
	}
	for _, s := range p.Sorted() {
		if p.template.Stage(s.Name) == nil || p.known[s.Name].Skipped {
			if err := p.planRemoval(ctx, s); err != nil {
				return Plan{}, fmt.Errorf("plan stage %q: %w", s.Name, err)
			}
		}
	}
	err = p.checkRoom(ctx, environment)
	return p.plan, err
}

func (p *previewer) planStage(ctx context.Context, def *templates.Stage) error {
	if backstage.RunsOnRelease(def) {
		return nil
	}
	want, err := p.template.Evaluate(def.Name, decide.ScopeOf(p.change.Spec, p.work.Request, p.known))
	s := p.Stages[def.Name]
	if s == nil || s.Absent() {
		s = &decide.Stage{Name: def.Name, Kind: def.Kind, Phase: decide.Waiting}
	}
	if f, ok := decide.AsFailure(err); ok {
		p.refuse(def.Name, f)
		return nil
	}
	if !want.Enabled {
		p.known[def.Name], p.assumed[def.Name] = templates.Outcome{Skipped: true}, templates.Outcome{Skipped: true}
		return err
	}
	p.Secrets.Add(want.Secrets...)

	step := Step{Stage: def.Name, Action: stages.Update}
	likely, err := p.template.Evaluate(def.Name, decide.ScopeOf(p.change.Spec, p.work.Request, p.assumed))
	if err != nil || !likely.Enabled {
		likely = want
	}
	step.Changes = configChanges(s, likely, want)
	outcome, hasOutcome := s.LastOutcome()
	if hasOutcome {
		p.assumed[def.Name] = outcome
	}
	switch {
	case s.Absent():
		step.Action = stages.Create
	case s.Kind != def.Kind || slices.Contains(p.change.Replace, def.Name):
		step.Action = stages.Replace
	default:
		if err := p.findDrift(ctx, s, &step); err != nil {
			return err
		}
	}
	if step.Action == stages.Update && len(step.Changes) == 0 {
		if step.Action = stages.Keep; hasOutcome {
			p.known[def.Name] = outcome
		}
	} else if err := p.planAction(ctx, def, s, want, &step); err != nil {
		return err
	} else if standIn, ok := plan.StandIn(def, want); ok {
		p.known[def.Name] = standIn
	}
	p.plan.Steps = append(p.plan.Steps, step)
	return nil
}

// findDrift compares a stage's real state with what was applied.
func (p *previewer) findDrift(ctx context.Context, s *decide.Stage, step *Step) error {
	if s.Previous == "" || s.Batch() || s.Phase == decide.FellBack || p.Asleep {
		return nil
	}
	var reading stages.Reading
	_, err := p.withModule(ctx, s.Kind, func(module stages.Module) (err error) {
		reading, err = module.Read(ctx, p.Describe(p.work, p.template, p.Address, s, stages.Update))
		return err
	})
	if err != nil {
		return err
	}
	fields, err := p.Workloads.Drift(ctx, &p.Ledger, s.Name)
	step.Changes = append(step.Changes, driftChanges(s, reading, fields, p.Secrets)...)
	return err
}

// planAction asks a module what it needs to give its stage a new config.
func (p *previewer) planAction(ctx context.Context, def *templates.Stage, s *decide.Stage, want templates.Instance, step *Step) error {
	about := p.Describe(p.work, p.template, p.Address, s, stages.Update)
	about.Config, about.Provisional = want.Config, want.Provisional
	if step.Action != stages.Update {
		about.Action, about.Previous, about.State = stages.Create, nil, nil
	}
	planned, err := p.askPlan(ctx, def.Kind, about)
	if err != nil {
		return err
	}
	if step.Action == stages.Update && (planned.Replace || s.Batch()) {
		step.Action = stages.Replace
	}
	p.addTasks(step, planned)
	if f := planned.Failure; f != nil && !plan.Excused(def, want, f) {
		p.refuse(def.Name, *f)
	}
	delete(p.needs, def.Name)
	if planned.Workload != nil {
		job, err := jobs.Decode(planned.Workload.Job)
		if f, ok := decide.AsFailure(err); ok {
			p.refuse(def.Name, f)
			return nil
		}
		p.needs[def.Name] = jobs.Demands(job)
	}
	return nil
}

func (p *previewer) planRemoval(ctx context.Context, s *decide.Stage) error {
	if s.Absent() {
		delete(p.needs, s.Name)
		return nil
	}
	step := Step{Stage: s.Name, Action: stages.Destroy, Changes: []Difference{}}
	planned, err := p.askPlan(ctx, s.Kind, p.Describe(p.work, p.template, p.Address, s, stages.Destroy))
	p.addTasks(&step, planned)
	p.plan.Steps = append(p.plan.Steps, step)
	return err
}

func (p *previewer) askPlan(ctx context.Context, kind string, about stages.Call) (stages.Plan, error) {
	answer := p.Call(ctx, about.Environment, decide.Call{Method: decide.Plan, Kind: kind, About: about})
	return answer.Plan, answer.Err
}

func (p *previewer) addTasks(step *Step, planned stages.Plan) {
	for _, task := range planned.Tasks {
		task.Title = p.Secrets.Mask(task.Title)
		step.Tasks = append(step.Tasks, task)
	}
}

// checkRoom counts a stage that is to be destroyed, since that goes last, but
// not a batch that has run and will not run again. One that is asleep needs no room until it is admitted again.
func (p *previewer) checkRoom(ctx context.Context, environment string) (err error) {
	grows := p.stopsBeingPreemptible(ctx)
	for _, step := range p.plan.Steps {
		if s := p.Stages[step.Stage]; s != nil && (s.Ran() || s.Phase == decide.FellBack) && (step.Action == stages.Keep || step.Action == stages.Destroy) {
			delete(p.needs, step.Stage)
		}
		grows = grows || step.Action != stages.Keep && step.Action != stages.Destroy && len(p.needs[step.Stage]) > 0
	}
	if grows && environment != "" && !p.Asleep && p.plan.Failure == nil {
		reason, err := p.Room.Fits(ctx, environment, p.template, p.needs)
		if err != nil {
			return err
		}
		if reason != "" {
			p.refuse("", *failure.New(failure.NoRoom, "%s", reason))
		}
	}
	p.plan.needs, err = json.Marshal(p.needs)
	return err
}

// stopsBeingPreemptible reports whether the change would hold for good what may only be borrowed.
func (p *previewer) stopsBeingPreemptible(ctx context.Context) bool {
	if _, still := backstage.GraceOf(p.template); still {
		return false
	}
	before, err := p.Templates.Pinned(ctx, p.work.Pins)
	if err != nil {
		return true // It may have been.
	}
	_, was := backstage.GraceOf(before)
	return was
}

func (p *previewer) refuse(stage string, f failure.Failure) {
	if p.plan.Failure == nil {
		f.Stage = stage
		p.plan.Failure = new(p.Secrets.MaskFailure(f))
	}
}
