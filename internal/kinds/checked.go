package kinds

import (
	"context"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// checked keeps a config that breaks the kind's schema from its module. The
// check at push cannot see a client's inputs or another stage's outputs.
type checked struct {
	stages.Module
	schema *Schema
}

func withSchema(module stages.Module, description stages.Description) (stages.Module, error) {
	schema, err := CompileSchema(description.Schema)
	if err != nil {
		return nil, err
	}
	return checked{module, schema}, nil
}

func (c checked) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	if !call.Provisional && call.Action != stages.Destroy {
		if f := c.check(call); f != nil {
			return stages.Plan{Failure: f}, nil
		}
	}
	return c.Module.Plan(ctx, call)
}

func (c checked) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	if f := c.check(call); f != nil {
		return failed(f), nil
	}
	return c.Module.Apply(ctx, call)
}

func (c checked) check(call stages.Call) *failure.Failure {
	var messages []string
	for _, fault := range c.schema.Check(call.Config) {
		messages = append(messages, fault.Message)
	}
	if len(messages) == 0 {
		return nil
	}
	return failure.New(failure.InvalidConfig, "%s", strings.Join(messages, "; "))
}
