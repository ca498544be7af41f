package templates

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// evaluator evaluates metered expressions on one budget.
type evaluator struct {
	ctx   *hcl.EvalContext
	meter *meter
}

func newEvaluator(budget int, variables map[string]cty.Value) *evaluator {
	m := &meter{left: budget}
	root := &hcl.EvalContext{Variables: map[string]cty.Value{meterVariable: cty.CapsuleVal(meterType, m)}, Functions: functions()}
	return (&evaluator{root, m}).with(variables)
}

// with returns an evaluator that has further variables and the same budget.
func (e *evaluator) with(variables map[string]cty.Value) *evaluator {
	ctx := e.ctx.NewChild()
	ctx.Variables = variables
	return &evaluator{ctx, e.meter}
}

// run evaluates what metered returned. The error is an *Error.
func (e *evaluator) run(expr hclsyntax.Expression) (val cty.Value, err error) {
	// cty panics at a misuse, and an author's expression must not end a replica.
	defer func() {
		if recover() != nil {
			val, err = cty.DynamicVal, problemAt(expr.Range(), "the expression cannot be evaluated with these values")
		}
	}()
	e.meter.sawSecret = false
	val, diags := expr.Value(e.ctx)
	if e.meter.err != nil {
		return cty.DynamicVal, problemAt(expr.Range(), "%s", e.meter.err)
	}
	if len(diags) > 0 && e.meter.sawSecret {
		return val, problemAt(expr.Range(), "%s (the details could reveal a sensitive value)", diags[0].Summary)
	}
	var p problems
	p.addDiagnostics(expr.Range(), diags[:min(len(diags), maxProblems)])
	return val, p.err()
}
