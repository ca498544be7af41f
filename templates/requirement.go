package templates

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// quoteRequirements makes whatever a job stage interpolates into its registry
// queries a value. Once a query is one string, nobody can tell the author's
// "or" from a client's.
func quoteRequirements(config *value) {
	for _, key := range []string{"require", "prefer"} {
		leaf := config.field(key)
		if leaf == nil || leaf.isObject() {
			continue
		}
		// A new leaf has its own copy of the expression, which is safe to edit.
		quoted := newLeaf(leaf.expr, leaf.text, leaf.origin)
		_ = hclsyntax.VisitAll(quoted.metered, quoteInterpolations)
		config.set(key, quoted)
	}
}

func quoteInterpolations(node hclsyntax.Node) hcl.Diagnostics {
	var parts []hclsyntax.Expression
	switch e := unmetered(node).(type) {
	case *hclsyntax.TemplateExpr:
		parts = e.Parts
	case *hclsyntax.FunctionCallExpr:
		if e.Name == "format" && len(e.Args) > 0 {
			parts = e.Args[1:]
		}
	}
	for i := range parts {
		parts[i] = quotePart(parts[i])
	}
	return nil
}

// quotePart leaves alone the text that the author wrote out.
func quotePart(part hclsyntax.Expression) hclsyntax.Expression {
	switch e := unmetered(part).(type) {
	case *hclsyntax.LiteralValueExpr, *hclsyntax.TemplateExpr, *hclsyntax.TemplateJoinExpr:
		return part
	case *hclsyntax.ConditionalExpr:
		e.TrueResult, e.FalseResult = quotePart(e.TrueResult), quotePart(e.FalseResult)
		return part
	default:
		return &quotedExpr{part}
	}
}

func unmetered(node hclsyntax.Node) hclsyntax.Node {
	if wrapper, ok := node.(*meteredExpr); ok {
		return unmetered(wrapper.Expression)
	}
	return node
}

// quotedExpr percent-encodes its result. Slashes stay: they can only lead
// further down the path that the author began.
type quotedExpr struct{ hclsyntax.Expression }

func (e *quotedExpr) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	val, diags := e.Expression.Value(ctx)
	text, marks := val.Unmark()
	if text.Type() != cty.String || !text.IsKnown() || text.IsNull() {
		return val, diags
	}
	var quoted strings.Builder
	for _, r := range text.AsString() {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/-_.:@+", r) {
			quoted.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&quoted, "%%%02X", b)
		}
	}
	return cty.StringVal(quoted.String()).WithMarks(marks), diags
}
