package builder

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

func replace(text string, at hcl.Range, with string) string {
	return text[:at.Start.Byte] + with + text[at.End.Byte:]
}

// cut removes a range with the comma after it, and its line if that is then blank.
func cut(text string, at hcl.Range) string {
	before := strings.TrimRight(text[:at.Start.Byte], " \t")
	after := strings.TrimPrefix(strings.TrimLeft(text[at.End.Byte:], " \t"), ",")
	if rest, ends := strings.CutPrefix(strings.TrimLeft(after, " \t\r"), "\n"); ends && strings.HasSuffix(before, "\n") {
		after = rest
	}
	return before + after
}

// insert adds a last line between a pair of braces.
func insert(text string, braces hcl.Range, line string) string {
	inside := strings.TrimRight(text[braces.Start.Byte+1:braces.End.Byte-1], " \t\r\n")
	if braces.Start.Line == braces.End.Line && inside != "" {
		inside = "\n" + inside
	}
	return replace(text, braces, "{"+inside+"\n"+line+"\n}")
}

// set gives a stage's field an expression, or with "" removes the field. A field
// such as vars.title is a key of an object.
func (d *Draft) set(stage *Stage, field, expr string) error {
	text, block := d.Files[MainFile], stage.block
	name, key, nested := strings.Cut(field, ".")
	if !hclsyntax.ValidIdentifier(name) || nested && !hclsyntax.ValidIdentifier(key) {
		return fmt.Errorf("%q is not the name of a field", field)
	}
	old := block.Body.Attributes[name]
	var edited string
	switch {
	case old == nil && expr == "":
		return nil
	case old == nil:
		if nested {
			expr = "{\n" + key + " = " + expr + "\n}"
		}
		edited = insert(text, hcl.RangeBetween(block.OpenBraceRange, block.CloseBraceRange), name+" = "+expr)
	case nested:
		object, ok := old.Expr.(*hclsyntax.ObjectConsExpr)
		if !ok {
			return fmt.Errorf("%s of stage %q is computed, so change it in the HCL", name, stage.Name)
		}
		edited = setItem(text, object, key, expr)
	case expr == "":
		edited = cut(text, old.Range())
	default:
		edited = replace(text, old.Expr.Range(), expr)
	}
	// What follows the block has not changed, which says where it now ends.
	start, end := block.Range().Start.Byte, block.Range().End.Byte+len(edited)-len(text)
	return d.load(edited[:start] + string(hclwrite.Format([]byte(edited[start:end]))) + edited[end:])
}

func setItem(text string, object *hclsyntax.ObjectConsExpr, key, expr string) string {
	switch old := item(object, key); {
	case old == nil && expr == "":
		return text
	case old == nil:
		return insert(text, object.Range(), key+" = "+expr)
	case expr == "":
		return cut(text, hcl.RangeBetween(old.KeyExpr.Range(), old.ValueExpr.Range()))
	default:
		return replace(text, old.ValueExpr.Range(), expr)
	}
}

// extended returns the expression of a list with one more element.
func (d *Draft) extended(stage *Stage, field, element string) (string, error) {
	switch list := attribute(stage.block, field).(type) {
	case nil:
		return "[" + element + "]", nil
	case *hclsyntax.TupleConsExpr:
		if len(list.Exprs) == 0 {
			return "[" + element + "]", nil
		}
		text, last := d.Files[MainFile], list.Exprs[len(list.Exprs)-1].Range().End.Byte
		return text[list.Range().Start.Byte:last] + ", " + element + text[last:list.Range().End.Byte], nil
	}
	return "", fmt.Errorf("%s of stage %q is computed, so change it in the HCL", field, stage.Name)
}

// appendBlock adds a block after the last of its type, or else at the end.
func (d *Draft) appendBlock(kind, block string) error {
	text, block := d.Files[MainFile], strings.TrimSpace(string(hclwrite.Format([]byte(block))))
	at := len(strings.TrimRight(text, "\r\n"))
	if same := blocks(d.body, kind); len(same) > 0 {
		end := same[len(same)-1].Range().End.Byte
		rest, _, _ := strings.Cut(text[end:], "\n")
		at = end + len(rest)
	}
	if at == len(text) {
		text += "\n"
	}
	return d.load(text[:at] + "\n\n" + block + text[at:])
}
