package kinds

import (
	"context"
	"fmt"

	"github.com/usherq/usher/stages"
)

const approvalTask = "approval"

// Approval is the kind "approval". It demands a task as any module may, and
// gives the decision as its outputs.
type Approval struct{ stages.Base }

type approvalConfig struct {
	Groups   []string `json:"groups"`
	Title    string   `json:"title"`
	Fields   []string `json:"fields"`
	Distinct bool     `json:"distinct"`
}

// Describe implements stages.Module.
func (Approval) Describe(context.Context) (stages.Description, error) {
	return describeBuiltIn("approval")
}

// Plan demands the approval. Releasing an environment needs none.
func (Approval) Plan(_ context.Context, call stages.Call) (stages.Plan, error) {
	if call.Action == stages.Destroy {
		return stages.Plan{}, nil
	}
	config := approvalConfig{Title: fmt.Sprintf("Approve stage %q of %s", call.Stage, call.Request.Template)}
	// A placeholder for a parent's output need not have the right type.
	if f := decodeConfig(call, &config); f != nil && !call.Provisional {
		return stages.Plan{Failure: f}, nil
	}
	return stages.Plan{Tasks: []stages.Task{
		{Key: approvalTask, Title: config.Title, Groups: config.Groups, Distinct: config.Distinct, Fields: config.Fields},
	}}, nil
}

// Apply gives who approved and what they entered.
func (Approval) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	var config approvalConfig
	if f := decodeConfig(call, &config); f != nil {
		return failed(f), nil
	}
	decision, decided := call.Decisions[approvalTask]
	if !decided {
		return stages.Result{Status: stages.Working, Reason: "waiting for approval"}, nil
	}
	by, values := map[string]any{}, map[string]any{}
	for group, approver := range decision.By {
		by[group] = approver
	}
	// A field that was left empty is still there for later stages to refer to.
	for _, field := range config.Fields {
		values[field] = decision.Values[field]
	}
	return stages.Result{Status: stages.Done, Outputs: map[string]any{"by": by, "values": values}}, nil
}
