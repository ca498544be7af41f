package builder

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/usherq/usher/stages"
)

// Field is one line of a stage's form.
type Field struct {
	Name, Label, Help, Widget string
	// Type is as in JSON Schema, or empty if it could be anything.
	Type    string
	Options []string
	Default string
	// Example shows how a value is written.
	Example  string
	Required bool
	// Value is plain text or, if Expression is set, HCL.
	Value      string
	Expression bool
}

// ownFields are what Usher reads itself, in a stage of any kind.
var ownFields = []Field{
	{Name: "after", Label: "After", Help: "Stages that must be done first", Type: "array", Example: "[stage.db]"},
	{Name: "when", Label: "When", Help: "A condition; the stage is skipped unless it holds", Example: `input.size == "large"`},
	{Name: "timeout", Label: "Time-out", Type: "string", Example: "5m"},
}

type property struct {
	Type        any
	Enum        []any
	Default     any
	Description string
	ReadOnly    bool
}

// Fields returns a stage's form, made from its kind's schema and hints.
func (d *Draft) Fields(stage *Stage) (fields []Field) {
	var schema struct {
		Required   []string
		Properties map[string]property
	}
	_ = json.Unmarshal(stage.description.Schema, &schema) // what does not fit is edited in the HCL
	hints := slices.Clone(stage.description.Form)
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		if !slices.ContainsFunc(hints, func(h stages.Hint) bool { return h.Field == name }) && !schema.Properties[name].ReadOnly {
			hints = append(hints, stages.Hint{Field: name})
		}
	}
	for _, hint := range hints {
		if variables := d.variables(stage); hint.Field == "vars" && len(variables) > 0 && !computed(attribute(stage.block, "vars")) {
			fields = append(fields, variables...)
			continue
		}
		fields = append(fields, schema.Properties[hint.Field].field(hint, slices.Contains(schema.Required, hint.Field)))
	}
	fields = append(fields, ownFields...)
	for i := range fields {
		if slices.ContainsFunc(stage.description.Takes, func(in stages.Input) bool { return in.Field == fields[i].Name }) {
			fields[i].Example = "Choose under Connect"
		}
		d.fill(&fields[i], written(stage, fields[i].Name))
	}
	return fields
}

func (p property) field(hint stages.Hint, required bool) Field {
	field := Field{
		Name: hint.Field, Label: cmp.Or(hint.Label, hint.Field), Help: cmp.Or(hint.Help, p.Description),
		Widget: hint.Widget, Required: required,
	}
	field.Type, _ = p.Type.(string)
	field.Example = map[string]string{"array": `["a", "b"]`, "object": `{ key = "value" }`}[field.Type]
	if p.Default != nil {
		field.Default = fmt.Sprint(p.Default)
	}
	for _, option := range p.Enum {
		field.Options = append(field.Options, fmt.Sprint(option))
		if _, isText := option.(string); isText {
			field.Type = "string"
		}
	}
	return field
}

func (d *Draft) fill(field *Field, expr hclsyntax.Expression) {
	if field.Type == "boolean" {
		field.Options = []string{"true", "false"}
	}
	if expr == nil {
		return
	}
	text, isConstant := constant(expr)
	offered := len(field.Options) == 0 || slices.Contains(field.Options, text)
	// A browser's fields cannot hold these two characters, but they can hold HCL's escapes for them.
	if isConstant && offered && !strings.ContainsAny(text, "\r\x00") && (field.Type == "string" || len(field.Options) > 0) {
		field.Value = text
		return
	}
	field.Value, field.Expression = d.source(expr), true
}

func computed(expr hclsyntax.Expression) bool {
	_, isObject := expr.(*hclsyntax.ObjectConsExpr)
	return expr != nil && !isObject
}

// written returns the expression of a field such as file or vars.title, or nil.
func written(stage *Stage, field string) hclsyntax.Expression {
	name, key, nested := strings.Cut(field, ".")
	expr := attribute(stage.block, name)
	if !nested {
		return expr
	}
	if object, ok := expr.(*hclsyntax.ObjectConsExpr); ok && item(object, key) != nil {
		return item(object, key).ValueExpr
	}
	return nil
}
