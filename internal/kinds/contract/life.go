package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/stages"
)

// planEarly asks as a push or a warm pool does: with no environment, no
// request and no owner.
func (t *trial) planEarly(ctx context.Context) error {
	call := t.call
	call.Environment, call.Epoch, call.Provisional = "", 0, true
	call.Request.ID, call.Request.Owner = "", ""
	plan, err := t.module.Plan(ctx, call)
	if err == nil && plan.Failure != nil && plan.Failure.Class != failure.Pending {
		return fmt.Errorf("the plan refuses the config: %w", plan.Failure)
	}
	return err
}

// create drops the state of a first Apply, as happens when a replica dies
// between the answer and Redis.
func (t *trial) create(ctx context.Context) error {
	if err := t.approve(ctx, stages.Create); err != nil {
		return err
	}
	if _, err := t.module.Apply(ctx, t.call); err != nil {
		return err
	}
	result, err := t.finish(ctx, t.module.Apply)
	if err != nil {
		return err
	}
	t.made, t.call.Previous = &result, t.call.Config
	return nil
}

func (t *trial) checkOutputs(context.Context) error {
	var problems []error
	left := maps.Clone(t.made.Outputs)
	for _, output := range t.description.Gives {
		value, given := left[output.Name]
		delete(left, output.Name)
		_, object := value.(map[string]any)
		switch {
		case t.made.Workload != nil && (output.Name == "services" || output.Name == "exit_codes"):
			// Usher fills these in from the workload.
		case !given:
			problems = append(problems, fmt.Errorf("%q is declared but not given", output.Name))
		case output.Keyed && !object:
			problems = append(problems, fmt.Errorf("%q is keyed, so it must be an object", output.Name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		problems = append(problems, fmt.Errorf("%q is given but not declared, so no template can use it", name))
	}
	return errors.Join(problems...)
}

func (t *trial) checkWorkload(context.Context) error {
	if t.made.Workload != nil && t.plan.Workload == nil {
		return errors.New("apply returns a workload that plan does not, so admission cannot count it")
	}
	return nil
}

func (t *trial) applyAgain(ctx context.Context) error {
	t.call.Action = stages.Update
	result, err := t.finish(ctx, t.module.Apply)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(t.made.Outputs)) {
		if !reflect.DeepEqual(t.made.Outputs[name], result.Outputs[name]) {
			return fmt.Errorf("the output %q changed though the config did not; keep it in the state", name)
		}
	}
	if !reflect.DeepEqual(t.made.Workload, result.Workload) {
		return errors.New("the workload changed though the config did not")
	}
	return nil
}

func (t *trial) read(ctx context.Context) error {
	reading, err := t.module.Read(ctx, t.call)
	if err != nil {
		return err
	}
	if reading.Missing {
		return errors.New("read says that the resource is missing, just after apply")
	}
	var applied map[string]any
	if err := exact.Unmarshal(t.call.Config, &applied); err != nil {
		return fmt.Errorf("the config is not an object: %w", err)
	}
	for _, field := range slices.Sorted(maps.Keys(applied)) {
		if found, ok := reading.Config[field]; ok && !exact.Equal(found, applied[field]) {
			return fmt.Errorf("%s was applied as %v and is read as %v", field, applied[field], found)
		}
	}
	return nil
}

func (t *trial) notify(ctx context.Context) error {
	for _, event := range []stages.Event{
		{Type: stages.EventFlag, From: "neighbour", Relation: "parent", Round: 1, Metadata: json.RawMessage("{}")},
		{Type: "from_a_later_version"},
	} {
		reaction, err := t.module.Notify(ctx, t.call, event)
		if err != nil {
			return fmt.Errorf("event %q: %w", event.Type, err)
		}
		t.keep(reaction.State)
	}
	return nil
}

func (t *trial) update(ctx context.Context) error {
	if t.options.Changed == nil {
		return skip(`pass --changed, or put a second config in the schema's "examples"`)
	}
	t.call.Config = t.options.Changed
	if err := t.approve(ctx, stages.Update); err != nil {
		return err
	}
	if t.plan.Replace {
		t.call.Config = t.call.Previous
		if err := t.destroy(ctx); err != nil {
			return err
		}
		t.call.Config, t.call.Previous, t.call.State = t.options.Changed, nil, nil
		if err := t.approve(ctx, stages.Create); err != nil {
			return err
		}
	}
	if _, err := t.finish(ctx, t.module.Apply); err != nil {
		return err
	}
	t.call.Previous = t.call.Config
	return t.read(ctx)
}

// destroy removes the resource even if its plan fails, to leave nothing behind.
func (t *trial) destroy(ctx context.Context) error {
	planned := t.approve(ctx, stages.Destroy)
	_, err := t.finish(ctx, t.module.Destroy)
	return errors.Join(planned, err)
}

// approve plans an action and grants every task that the plan demands.
func (t *trial) approve(ctx context.Context, action stages.Action) (err error) {
	t.call.Action, t.call.Decisions = action, nil
	if t.plan, err = t.module.Plan(ctx, t.call); err != nil {
		return err
	}
	if t.plan.Failure != nil {
		return fmt.Errorf("the plan refuses to %s: %w", action, t.plan.Failure)
	}
	t.call.Decisions = map[string]stages.Decision{}
	for _, task := range t.plan.Tasks {
		decision := stages.Decision{By: map[string]string{}}
		for _, group := range task.Groups {
			decision.By[group] = t.call.Request.Owner
		}
		t.call.Decisions[task.Key] = decision
	}
	return nil
}

// finish repeats Apply or Destroy until it is done.
func (t *trial) finish(ctx context.Context, act func(context.Context, stages.Call) (stages.Result, error)) (stages.Result, error) {
	for {
		result, err := act(ctx, t.call)
		if err != nil {
			return result, err
		}
		t.keep(result.State)
		if result.Status == stages.Done {
			return result, nil
		}
		if f := result.Failure; f != nil {
			if f.Class != failure.Pending {
				return result, fmt.Errorf("failed with %s: %w", f.Reason, f)
			}
			result.Reason = f.Detail
		}
		if !wait.For(ctx, cmp.Or(time.Duration(result.Again), time.Second)) {
			return result, fmt.Errorf("not done after %s: %s", t.options.Patience, result.Reason)
		}
	}
}

func (t *trial) keep(state json.RawMessage) {
	if state != nil {
		t.call.State = state
	}
}
