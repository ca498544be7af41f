package templates

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// A meter bounds the time and memory of an evaluation. HCL has no hook for
// that, so each node of an expression is wrapped in one that charges for the
// size of its result. The charge does not depend on a clock: an expression that
// passes on one replica passes on all.
type meter struct {
	left int
	err  error
	// sawSecret says that the expression being evaluated has used a sensitive value.
	sawSecret bool
}

// What a meter charges, beside one for each byte of a string.
const (
	nodeCost  = 128
	valueCost = 32
	// cty prints a fraction in order to compare it.
	fractionCost = 8192
)

// meterVariable is a name that no expression can spell.
const meterVariable = "(meter)"

var (
	meterType  = cty.Capsule("meter", reflect.TypeFor[meter]())
	errTooMuch = errors.New("the expression is over the limit on time and memory; loop over less, or build less text")
	errTooDeep = fmt.Errorf("a value is nested deeper than the limit of %d levels", maxNesting)
)

func meterOf(ctx *hcl.EvalContext) *meter {
	for ctx.Parent() != nil {
		ctx = ctx.Parent()
	}
	m, _ := ctx.Variables[meterVariable].EncapsulatedValue().(*meter)
	return m
}

func (m *meter) spend(cost int) {
	if m.left -= cost; m.left < 0 && m.err == nil {
		m.err = errTooMuch
	}
}

func (m *meter) weigh(val cty.Value, depth int) {
	if depth > maxNesting {
		m.err = errTooDeep
	}
	m.spend(valueCost)
	m.sawSecret = m.sawSecret || val.IsMarked()
	val, _ = val.Unmark()
	switch {
	case m.err != nil:
	case !val.IsKnown() || val.IsNull():
		m.weighType(val.Type())
	case val.Type() == cty.String:
		m.spend(len(val.AsString()))
	case val.Type() == cty.Number && !inRange(val.AsBigFloat()):
		m.err = errNumberRange
	case val.Type() == cty.Number && !val.AsBigFloat().IsInt():
		m.spend(fractionCost)
	case val.CanIterateElements():
		// Finding a type common to a tuple's elements takes quadratic time.
		m.spend(val.LengthInt() * val.LengthInt() / 2)
		for it := val.ElementIterator(); m.err == nil && it.Next(); {
			key, element := it.Element()
			if key.Type() == cty.String {
				m.spend(len(key.AsString()))
			}
			m.weigh(element, depth+1)
		}
	}
}

// weighType charges for a value that has no content but may have a vast type.
func (m *meter) weighType(kind cty.Type) {
	m.spend(valueCost)
	switch {
	case m.err != nil:
	case kind.IsCollectionType():
		m.weighType(kind.ElementType())
	case kind.IsTupleType():
		for _, element := range kind.TupleElementTypes() {
			m.weighType(element)
		}
	case kind.IsObjectType():
		for _, field := range kind.AttributeTypes() {
			m.weighType(field)
		}
	}
}

// meteredExpr charges for the expression that it wraps.
type meteredExpr struct {
	hclsyntax.Expression
	// numeric says that HCL may read the result as a number.
	numeric bool
}

func (e *meteredExpr) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	m := meterOf(ctx)
	if m.spend(nodeCost); m.err != nil {
		return cty.DynamicVal, nil
	}
	val, diags := e.Expression.Value(ctx)
	m.weigh(val, 0)
	m.spend(len(diags) * nodeCost)
	if e.numeric && outOfRange(val) {
		m.err = errNumberRange
	}
	if m.err != nil {
		return cty.DynamicVal, nil
	}
	return val, diags
}

// outOfRange reports whether val is text that spells an unworkable number.
func outOfRange(val cty.Value) bool {
	val, _ = val.Unmark()
	if val.Type() != cty.String || val.IsNull() || !val.IsKnown() {
		return false
	}
	_, err := parseNumber(val.AsString())
	return errors.Is(err, errNumberRange)
}

// metered returns a copy of an expression in which every node is charged for.
func metered(expr hclsyntax.Expression) hclsyntax.Expression {
	if expr == nil {
		return nil
	}
	return &meteredExpr{Expression: meterChildren(expr)}
}

func meteredNumber(expr hclsyntax.Expression) hclsyntax.Expression {
	return &meteredExpr{Expression: meterChildren(expr), numeric: true}
}

func meteredAll(exprs []hclsyntax.Expression) []hclsyntax.Expression {
	all := make([]hclsyntax.Expression, len(exprs))
	for i, expr := range exprs {
		all[i] = metered(expr)
	}
	return all
}

func edited[T any](node *T, edit func(*T)) *T {
	clone := *node
	edit(&clone)
	return &clone
}

func meterChildren(expr hclsyntax.Expression) hclsyntax.Expression {
	switch e := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		return metered(e.Expression)
	case *hclsyntax.BinaryOpExpr:
		operand := meteredNumber
		if e.Op == hclsyntax.OpEqual || e.Op == hclsyntax.OpNotEqual {
			operand = metered
		}
		return edited(e, func(c *hclsyntax.BinaryOpExpr) { c.LHS, c.RHS = operand(e.LHS), operand(e.RHS) })
	case *hclsyntax.UnaryOpExpr:
		return edited(e, func(c *hclsyntax.UnaryOpExpr) { c.Val = meteredNumber(e.Val) })
	case *hclsyntax.ConditionalExpr:
		return edited(e, func(c *hclsyntax.ConditionalExpr) {
			c.Condition, c.TrueResult, c.FalseResult = metered(e.Condition), metered(e.TrueResult), metered(e.FalseResult)
		})
	case *hclsyntax.ForExpr:
		return edited(e, func(c *hclsyntax.ForExpr) {
			c.CollExpr, c.CondExpr = metered(e.CollExpr), metered(e.CondExpr)
			c.KeyExpr, c.ValExpr = metered(e.KeyExpr), metered(e.ValExpr)
		})
	case *hclsyntax.FunctionCallExpr:
		return edited(e, func(c *hclsyntax.FunctionCallExpr) { c.Args = meteredAll(e.Args) })
	case *hclsyntax.IndexExpr:
		return edited(e, func(c *hclsyntax.IndexExpr) { c.Collection, c.Key = metered(e.Collection), meteredNumber(e.Key) })
	case *hclsyntax.RelativeTraversalExpr:
		return edited(e, func(c *hclsyntax.RelativeTraversalExpr) { c.Source = metered(e.Source) })
	case *hclsyntax.SplatExpr:
		return edited(e, func(c *hclsyntax.SplatExpr) { c.Source, c.Each = metered(e.Source), metered(e.Each) })
	case *hclsyntax.TemplateExpr:
		return edited(e, func(c *hclsyntax.TemplateExpr) { c.Parts = meteredAll(e.Parts) })
	case *hclsyntax.TemplateJoinExpr:
		return &hclsyntax.TemplateJoinExpr{Tuple: metered(e.Tuple)}
	case *hclsyntax.TemplateWrapExpr:
		return metered(e.Wrapped)
	case *hclsyntax.TupleConsExpr:
		return edited(e, func(c *hclsyntax.TupleConsExpr) { c.Exprs = meteredAll(e.Exprs) })
	case *hclsyntax.ObjectConsExpr:
		return edited(e, func(c *hclsyntax.ObjectConsExpr) {
			c.Items = make([]hclsyntax.ObjectConsItem, len(e.Items))
			for i, item := range e.Items {
				c.Items[i] = hclsyntax.ObjectConsItem{KeyExpr: metered(item.KeyExpr), ValueExpr: metered(item.ValueExpr)}
			}
		})
	case *hclsyntax.ObjectConsKeyExpr:
		// HCL tells a bare key from a reference by the type of this node.
		if _, bare := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); !bare && hcl.ExprAsKeyword(e.Wrapped) == "" {
			return metered(e.Wrapped)
		}
	}
	return expr
}
