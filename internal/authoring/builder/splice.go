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
	after := text[at.End.Byte:]
	if rest, found := strings.CutPrefix(strings.TrimLeft(after, " \t"), ","); found {
		after = rest
	}
	if before != "" && !strings.HasSuffix(before, "\n") {
		return before + after
	}
	after = strings.TrimLeft(after, " \t")
	if rest, blank := strings.CutPrefix(after, "\n"); blank {
		return before + rest
	}
	return text[:at.Start.Byte] + after
}

// indentInside returns the indentation of the lines between a pair of braces.
func indentInside(text string, braces hcl.Range) string {
	_, below, _ := strings.Cut(text[braces.Start.Byte:braces.End.Byte-1], "\n")
	if code := strings.TrimLeft(below, " \t\n"); code != "" {
		return indentation(below, len(below)-len(code))
	}
	return indentation(text, braces.Start.Byte) + indentStep(text)
}

// insert adds a last line between a pair of braces.
func insert(text string, braces hcl.Range, line string) string {
	inside, newLine := text[braces.Start.Byte+1:braces.End.Byte-1], "\n"+indentInside(text, braces)
	kept := strings.TrimRight(inside, " \t\n")
	blanks, closing, onItsOwnLine := strings.Cut(inside[len(kept):], "\n")
	if !onItsOwnLine {
		blanks, closing = "", indentation(text, braces.Start.Byte)
	}
	if kept != "" && !strings.Contains(inside, "\n") {
		kept = newLine + strings.TrimLeft(kept, " \t")
	}
	return replace(text, braces, "{"+kept+blanks+newLine+line+"\n"+closing+"}")
}

// set gives a stage's field an expression, or with "" removes the field. A field
// such as vars.title is a key of an object.
func (d *Draft) set(stage *Stage, field, expr string) error {
	text, block := d.text, stage.block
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
		braces := hcl.RangeBetween(block.OpenBraceRange, block.CloseBraceRange)
		if indent := indentInside(text, braces); nested {
			expr = "{\n" + indent + indentStep(text) + key + " = " + expr + "\n" + indent + "}"
		}
		edited = insert(text, braces, name+" = "+expr)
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
	return d.load(edited)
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
		text, last := d.text, list.Exprs[len(list.Exprs)-1].Range().End.Byte
		return text[list.Range().Start.Byte:last] + ", " + element + text[last:list.Range().End.Byte], nil
	}
	return "", fmt.Errorf("%s of stage %q is computed, so change it in the HCL", field, stage.Name)
}

// appendBlock adds a block after the last of its type, or else at the end.
func (d *Draft) appendBlock(kind, block string) error {
	text, block := d.text, strings.TrimSpace(string(hclwrite.Format([]byte(block))))
	block = strings.ReplaceAll(block, "\n  ", "\n"+indentStep(text))
	at := len(strings.TrimRight(text, "\n"))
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
