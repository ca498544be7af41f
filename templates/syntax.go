package templates

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// CheckLimits refuses HCL whose nesting or numbers are beyond what a template may
// have. HCL's parser recurses, so call it before parsing anyone's text.
func CheckLimits(name, text string) error {
	tokens, _ := hclsyntax.LexConfig([]byte(text), name, hcl.InitialPos)
	return checkTokens(tokens)
}

func parseHCL(name, text string) (*hclsyntax.Body, error) {
	if err := CheckLimits(name, text); err != nil {
		return nil, err
	}
	file, diags := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	if diags.HasErrors() || !ok {
		// Whatever follows the first syntax error is mostly its echo.
		slices.SortStableFunc(diags, func(a, b *hcl.Diagnostic) int { return cmp.Compare(startOf(a), startOf(b)) })
		var p problems
		p.addDiagnostics(lineOf(name, 1), diags[:min(1, len(diags))])
		return nil, &Error{p.list}
	}
	return body, nil
}

func startOf(diag *hcl.Diagnostic) int {
	// An unclosed block is reported at its opening, though a later mistake is
	// the usual cause.
	if diag.Subject == nil || strings.HasPrefix(diag.Summary, "Unclosed") {
		return math.MaxInt
	}
	return diag.Subject.Start.Byte
}

// checkTokens bounds brackets, and the chains of operators that nest without
// them. Operators are counted over the file, as a chain may span lines.
func checkTokens(tokens hclsyntax.Tokens) error {
	const maxOperators = 10_000
	depth, operators := 0, 0
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenTemplateInterp:
			depth++
		case hclsyntax.TokenTemplateControl:
			depth++
			operators++
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenTemplateSeqEnd:
			depth = max(depth-1, 0)
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenPlus, hclsyntax.TokenStar,
			hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp,
			hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan,
			hclsyntax.TokenGreaterThanEq:
			operators++
		case hclsyntax.TokenNumberLit:
			if _, err := parseNumber(string(token.Bytes)); errors.Is(err, errNumberRange) {
				return problemAt(token.Range, "%s", err)
			}
		default:
		}
		if depth > maxNesting {
			return problemAt(token.Range, "the nesting is deeper than the limit of %d levels", maxNesting)
		}
		if operators > maxOperators {
			return problemAt(token.Range, "the file has more than the limit of %d operators", maxOperators)
		}
	}
	return nil
}

// attributesOf returns a body's attributes in the order in which they are written.
func attributesOf(body *hclsyntax.Body) []*hclsyntax.Attribute {
	return slices.SortedFunc(maps.Values(body.Attributes), func(a, b *hclsyntax.Attribute) int {
		return cmp.Compare(a.SrcRange.Start.Byte, b.SrcRange.Start.Byte)
	})
}

// pathOf spells a traversal as names, so that a.b["c"][0] is a, b, c, 0.
func pathOf(traversal hcl.Traversal) []string {
	var path []string
	for _, step := range traversal {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			path = append(path, step.Name)
		case hcl.TraverseAttr:
			path = append(path, step.Name)
		case hcl.TraverseIndex:
			key, ok := textOf(step.Key)
			if !ok {
				return path
			}
			path = append(path, key)
		}
	}
	return path
}

// literal returns the text of an expression that is a plain string, number or bool.
func literal(expr hclsyntax.Expression) (string, bool) {
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && len(template.Parts) == 1 {
		expr = template.Parts[0]
	}
	if plain, ok := expr.(*hclsyntax.LiteralValueExpr); ok {
		return textOf(plain.Val)
	}
	return "", false
}

func literalExpr(val cty.Value, at hcl.Range) hclsyntax.Expression {
	return &hclsyntax.LiteralValueExpr{Val: val, SrcRange: at}
}

// hasLoop reports whether an expression could be costly without calling a function.
func hasLoop(expr hclsyntax.Expression) bool {
	found := false
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node.(type) {
		case *hclsyntax.ForExpr, *hclsyntax.SplatExpr, *hclsyntax.BinaryOpExpr:
			found = true
		}
		return nil
	})
	return found
}
