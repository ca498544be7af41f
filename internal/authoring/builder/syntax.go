package builder

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// reference is one use of stage.NAME.
type reference struct {
	stage, output string
	// at covers ".NAME".
	at hcl.Range
}

// references lists the uses of stages at or below a node, in the order of the text.
func references(node hclsyntax.Node) (found []reference) {
	_ = hclsyntax.VisitAll(node, func(node hclsyntax.Node) hcl.Diagnostics {
		expr, ok := node.(*hclsyntax.ScopeTraversalExpr)
		if !ok || len(expr.Traversal) < 2 || expr.Traversal.RootName() != "stage" {
			return nil
		}
		used := reference{stage: stepName(expr.Traversal[1]), at: expr.Traversal[1].SourceRange()}
		if len(expr.Traversal) > 2 {
			used.output = stepName(expr.Traversal[2])
		}
		found = append(found, used)
		return nil
	})
	slices.SortFunc(found, func(a, b reference) int { return a.at.Start.Byte - b.at.Start.Byte })
	return found
}

func stepName(step hcl.Traverser) string {
	switch step := step.(type) {
	case hcl.TraverseAttr:
		return step.Name
	case hcl.TraverseIndex:
		name, _ := asText(step.Key)
		return name
	}
	return ""
}

func blocks(body *hclsyntax.Body, kind string) []*hclsyntax.Block {
	return slices.DeleteFunc(slices.Clone(body.Blocks), func(b *hclsyntax.Block) bool { return b.Type != kind })
}

// attribute returns nil if the block does not set it.
func attribute(block *hclsyntax.Block, name string) hclsyntax.Expression {
	if block == nil || block.Body.Attributes[name] == nil {
		return nil
	}
	return block.Body.Attributes[name].Expr
}

// constant returns a string, number or bool that depends on nothing, as text.
func constant(expr hclsyntax.Expression) (string, bool) {
	if expr == nil || !writtenOut(expr) {
		return "", false
	}
	value, problems := expr.Value(nil)
	if problems.HasErrors() {
		return "", false
	}
	return asText(value)
}

// writtenOut is false for an expression that computes, and so could take any time.
func writtenOut(expr hclsyntax.Expression) bool {
	return !hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node.(type) {
		case *hclsyntax.LiteralValueExpr, *hclsyntax.TemplateExpr, *hclsyntax.UnaryOpExpr, *hclsyntax.ObjectConsKeyExpr:
			return nil
		}
		return hcl.Diagnostics{{Severity: hcl.DiagError}}
	}).HasErrors()
}

func asText(value cty.Value) (string, bool) {
	text, err := convert.Convert(value, cty.String)
	if err != nil || text.IsNull() || !text.IsKnown() {
		return "", false
	}
	return text.AsString(), true
}

func constantList(block *hclsyntax.Block, name string) (list []string) {
	if tuple, ok := attribute(block, name).(*hclsyntax.TupleConsExpr); ok {
		for _, expr := range tuple.Exprs {
			if text, ok := constant(expr); ok {
				list = append(list, text)
			}
		}
	}
	return list
}

// item finds a key in an object that is written out.
func item(object *hclsyntax.ObjectConsExpr, key string) *hclsyntax.ObjectConsItem {
	for i := range object.Items {
		if name, _ := constant(object.Items[i].KeyExpr); name == key {
			return &object.Items[i]
		}
	}
	return nil
}

// source returns an expression of the main file as it is written, and "" for nil.
func (d *Draft) source(expr hclsyntax.Expression) string {
	if expr == nil {
		return ""
	}
	return d.text[expr.Range().Start.Byte:expr.Range().End.Byte]
}
