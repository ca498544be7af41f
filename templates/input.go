package templates

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"

	"github.com/usherq/usher/internal/base/spelling"
)

// Input is an input block.
type Input struct {
	Name string `json:"name"`
	// Type is written as in HCL, such as "string" or "list(number)".
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required"`
	Sensitive   bool   `json:"sensitive,omitempty"`
	// Default is Mask if the input is sensitive.
	Default json.RawMessage `json:"default,omitempty"`
	// Options and Pattern apply to the value or, in a collection, to each element.
	Options []json.RawMessage `json:"options,omitempty"`
	Pattern string            `json:"pattern,omitempty"`
	// Min and Max bound a number, or the length of anything else.
	Min *float64 `json:"min,omitempty"`
	Max *float64 `json:"max,omitempty"`

	kind     cty.Type
	optional *typeexpr.Defaults
	fallback json.RawMessage
	pattern  *regexp.Regexp
	// verbatim says that the value only goes into a payload, where Nomad expands nothing.
	verbatim bool
}

func (t *Template) input(name string) *Input {
	if i := slices.IndexFunc(t.Inputs, func(in *Input) bool { return in.Name == name }); i >= 0 {
		return t.Inputs[i]
	}
	return nil
}

func (t *Template) inputNames() []string {
	names := make([]string, len(t.Inputs))
	for i, in := range t.Inputs {
		names[i] = in.Name
	}
	return names
}

func (b *builder) input(block *block) *Input {
	body := block.body
	in := &Input{
		Name:        block.name,
		Description: b.text(body, "description"),
		Required:    body.field("default") == nil,
		Sensitive:   b.flag(body, "sensitive"),
		Min:         b.bound(body, "min"),
		Max:         b.bound(body, "max"),
		kind:        cty.DynamicPseudoType,
		fallback:    json.RawMessage("null"),
	}
	fallback, hasDefault := b.constant(body, "default", cty.DynamicPseudoType)
	if written := body.field("type"); written != nil {
		b.inputType(in, written)
	} else if hasDefault && fallback.Type().IsPrimitiveType() {
		in.kind = fallback.Type()
	}
	in.Type = typeexpr.TypeString(in.kind)
	b.inputRules(in, body)
	if hasDefault {
		val, err := in.accept(plain(fallback))
		if err != nil {
			b.add(body.field("default").at, "the default does not fit: %s", err)
			return in
		}
		in.fallback = encodeJSON(plain(val))
		if in.Default = in.fallback; in.Sensitive {
			in.Default = encodeJSON(Mask)
		}
	}
	return in
}

func (b *builder) inputType(in *Input, written *value) {
	const help = "type must be string, number, bool, any, or one such as list(string), map(number) or object({ name = string }), without quotes"
	if written.isObject() {
		b.add(written.at, help)
		return
	}
	// The defaults of optional attributes are evaluated without a meter.
	if hasLoop(written.expr) {
		b.add(written.at, "a type cannot hold a for expression or arithmetic")
		return
	}
	kind, optional, diags := typeexpr.TypeConstraintWithDefaults(written.expr)
	if diags.HasErrors() {
		b.add(written.at, "%s; found %s", help, clip(written.text))
		return
	}
	in.kind, in.optional = kind, optional
}

func (b *builder) bound(body *value, key string) *float64 {
	val, ok := b.constant(body, key, cty.Number)
	if !ok {
		return nil
	}
	number, _ := val.AsBigFloat().Float64()
	return &number
}

// elementType is the type to which options and pattern apply.
func (in *Input) elementType() cty.Type {
	if in.kind.IsCollectionType() {
		return in.kind.ElementType()
	}
	return in.kind
}

func (b *builder) inputRules(in *Input, body *value) {
	if in.Min != nil && in.Max != nil && *in.Min > *in.Max {
		b.add(body.field("min").at, "min is above max")
	}
	if in.Pattern = b.text(body, "pattern"); in.Pattern != "" {
		b.inputPattern(in, body.field("pattern"))
	}
	options, ok := b.constant(body, "options", cty.DynamicPseudoType)
	if !ok {
		return
	}
	listed, _ := plain(options).([]any)
	if len(listed) == 0 {
		b.add(body.field("options").at, `options must be a list that is not empty, such as ["small", "large"]`)
	}
	for _, option := range listed {
		val, err := coerce(option, in.elementType(), in.Name)
		if err != nil {
			b.add(body.field("options").at, "an option does not fit: %s", err)
			return
		}
		in.Options = append(in.Options, encodeJSON(plain(val)))
	}
}

func (b *builder) inputPattern(in *Input, written *value) {
	if kind := in.elementType(); kind != cty.String && kind != cty.DynamicPseudoType {
		b.add(written.at, "pattern is for text, but input %q is a %s", in.Name, in.Type)
	}
	if !patternFits(in.Pattern, 1) {
		b.add(written.at, "the pattern is too large")
		return
	}
	_, err := regexp.Compile(in.Pattern)
	if err == nil {
		in.pattern, err = regexp.Compile(anchored(in.Pattern))
	}
	if err != nil {
		b.add(written.at, "pattern: %s", err)
	}
}

// check applies the input's rules to a value of the right type. No message
// repeats the value, which may be sensitive.
func (in *Input) check(val cty.Value) error {
	elements := []cty.Value{val}
	if in.kind.IsCollectionType() {
		elements = val.AsValueSlice()
	}
	for _, element := range elements {
		if err := in.checkOptions(element); err != nil {
			return err
		}
		text, _ := textOf(element)
		if in.pattern != nil && (!patternFits(in.Pattern, len(text)) || !in.pattern.MatchString(text)) {
			return inputError(in.Name, "must match the pattern %s", in.Pattern)
		}
	}
	size, verb, unit := measure(val)
	switch {
	case in.Min != nil && size < *in.Min:
		return inputError(in.Name, "must %s at least %s%s", verb, formatBound(*in.Min), unit)
	case in.Max != nil && size > *in.Max:
		return inputError(in.Name, "must %s at most %s%s", verb, formatBound(*in.Max), unit)
	}
	return nil
}

func (in *Input) checkOptions(val cty.Value) error {
	if len(in.Options) == 0 {
		return nil
	}
	given := string(encodeJSON(plain(val)))
	options := make([]string, len(in.Options))
	for i, option := range in.Options {
		if options[i] = string(option); options[i] == given {
			return nil
		}
	}
	hint := ""
	if val.Type() == cty.String && !in.Sensitive {
		hint = spelling.DidYouMean(strings.Trim(given, `"`), unquoted(options))
	}
	return inputError(in.Name, "must be one of %s%s", strings.Join(options, ", "), hint)
}

func unquoted(texts []string) []string {
	bare := make([]string, len(texts))
	for i, text := range texts {
		bare[i] = strings.Trim(text, `"`)
	}
	return bare
}

// measure gives what min and max bound, and the words for it.
func measure(val cty.Value) (size float64, verb, unit string) {
	switch {
	case val.Type() == cty.Number:
		size, _ = val.AsBigFloat().Float64()
		return size, "be", ""
	case val.Type() == cty.String:
		return float64(utf8.RuneCountInString(val.AsString())), "have", " characters"
	case val.CanIterateElements():
		return float64(val.LengthInt()), "have", " elements"
	}
	return 0, "be", ""
}

func formatBound(bound float64) string { return strconv.FormatFloat(bound, 'f', -1, 64) }
