package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/stages"
)

// Call makes one of a runner's calls. Any goroutine may.
func (e *Engine) Call(ctx context.Context, environment string, call decide.Call) decide.Answer {
	a := decide.Answer{Call: call}
	if call.Method == decide.CheckChange {
		plan, err := e.preview(ctx, environment, call.Change)
		a.Check, a.Err = decide.Check{Failure: plan.Failure, Drifted: plan.drifted(), Needs: plan.needs}, err
		return a
	}
	if call.Method == decide.Collect {
		a.Haul = e.Collector.Collect(ctx, call.Errand, e.Workloads.Remains)
		return a
	}
	a.Description, a.Err = e.withModule(ctx, call.Kind, func(module stages.Module) (err error) {
		switch call.Method {
		case decide.Plan:
			a.Plan, err = module.Plan(ctx, call.About)
		case decide.Apply:
			a.Result, err = module.Apply(ctx, call.About)
		case decide.Destroy:
			a.Result, err = module.Destroy(ctx, call.About)
		case decide.Notify:
			a.Reaction, err = notifyAll(ctx, module, call.About, call.Events)
		}
		return err
	})
	return a
}

// withModule turns a module's panic into an error, as if it had not answered.
func (e *Engine) withModule(ctx context.Context, kind string, use func(stages.Module) error) (_ stages.Description, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the module for %q panicked: %v", kind, cause)
		}
	}()
	module, description, err := e.Kinds.Module(ctx, kind)
	if errors.Is(err, kinds.ErrUnknown) {
		err = kinds.Unregistered(kind)
	}
	if err != nil {
		return description, err
	}
	return description, use(module)
}

func notifyAll(ctx context.Context, module stages.Module, about stages.Call, events []stages.Event) (all stages.Reaction, _ error) {
	for _, event := range events {
		reaction, err := module.Notify(ctx, about, event)
		if err != nil {
			return all, err
		}
		all.Apply = all.Apply || reaction.Apply
		if reaction.State != nil {
			all.State, about.State = reaction.State, reaction.State
		}
	}
	return all, nil
}
