package templates

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// Schema describes the inputs as JSON Schema 2020-12. A sensitive input is
// writeOnly, and "x-order" lists the inputs in the order of the template.
func (t *Template) Schema() json.RawMessage {
	properties, required := map[string]any{}, []string{}
	for _, in := range t.Inputs {
		properties[in.Name] = in.schema()
		if in.Required {
			required = append(required, in.Name)
		}
	}
	return encodeJSON(map[string]any{
		"$schema": "https://json-schema.org/draft/2020-12/schema",
		"title":   t.Name, "type": "object", "additionalProperties": false,
		"properties": properties, "required": required, "x-order": t.inputNames(),
	})
}

func (in *Input) schema() map[string]any {
	element := typeSchema(in.elementType())
	if len(in.Options) > 0 {
		element["enum"] = in.Options
	}
	if in.Pattern != "" {
		element["pattern"] = anchored(in.Pattern)
	}
	schema := element
	if in.kind.IsCollectionType() {
		schema = collectionSchema(in.kind, element)
	}
	least, most := boundKeywords(in.kind)
	if in.Min != nil {
		schema[least] = *in.Min
	}
	if in.Max != nil {
		schema[most] = *in.Max
	}
	if in.Description != "" {
		schema["description"] = in.Description
	}
	if in.Sensitive {
		schema["writeOnly"] = true
	} else if in.Default != nil {
		schema["default"] = in.Default
	}
	return schema
}

func boundKeywords(kind cty.Type) (least, most string) {
	switch {
	case kind == cty.String:
		return "minLength", "maxLength"
	case kind.IsMapType() || kind.IsObjectType():
		return "minProperties", "maxProperties"
	case kind.IsCollectionType() || kind.IsTupleType():
		return "minItems", "maxItems"
	}
	return "minimum", "maximum"
}

func collectionSchema(kind cty.Type, element map[string]any) map[string]any {
	if kind.IsMapType() {
		return map[string]any{"type": "object", "additionalProperties": element}
	}
	return map[string]any{"type": "array", "items": element}
}

func typeSchema(kind cty.Type) map[string]any {
	switch {
	case kind == cty.Bool:
		return map[string]any{"type": "boolean"}
	case kind.IsPrimitiveType():
		return map[string]any{"type": kind.FriendlyName()}
	case kind.IsCollectionType():
		return collectionSchema(kind, typeSchema(kind.ElementType()))
	case kind.IsTupleType():
		items := []any{}
		for _, element := range kind.TupleElementTypes() {
			items = append(items, typeSchema(element))
		}
		schema := map[string]any{"type": "array", "minItems": len(items), "maxItems": len(items)}
		if len(items) > 0 {
			schema["prefixItems"] = items
		}
		return schema
	case kind.IsObjectType():
		properties, required := map[string]any{}, []string{}
		for _, name := range slices.Sorted(maps.Keys(kind.AttributeTypes())) {
			if properties[name] = typeSchema(kind.AttributeType(name)); !kind.AttributeOptional(name) {
				required = append(required, name)
			}
		}
		return map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
	}
	return map[string]any{}
}

// SampleInputs returns bound inputs with a plausible value for each required
// one, so that a template can be tried before anyone has asked for it.
func (t *Template) SampleInputs() json.RawMessage {
	bound := map[string]any{}
	for _, in := range t.Inputs {
		if bound[in.Name] = in.fallback; in.Required {
			bound[in.Name] = in.sample()
		}
	}
	return encodeJSON(bound)
}

func (in *Input) sample() any {
	if !in.kind.IsCollectionType() {
		return in.sampleElement(in.Min, in.Max)
	}
	element, size := in.sampleElement(nil, nil), int(max(0, min(within(1, in.Min, in.Max), maxInputValues)))
	if !in.kind.IsMapType() {
		return slices.Repeat([]any{element}, size)
	}
	fields := map[string]any{}
	for i := range size {
		fields["key"+formatBound(float64(i))] = element
	}
	return fields
}

func (in *Input) sampleElement(least, most *float64) any {
	switch kind := in.elementType(); {
	case len(in.Options) > 0:
		return in.Options[0]
	case kind == cty.Number:
		// Ten is the least that Nomad takes for memory, and fits a count or a port.
		return within(10, least, most)
	case in.Pattern != "":
		short := len(sampleMatch(in.Pattern, 0))
		return sampleMatch(in.Pattern, int(max(0, min(within(1, least, most), 4096)-float64(short))))
	case kind == cty.String:
		// Digits pass for a name, a tag, and a number in a string.
		return strings.Repeat("1", int(max(0, min(within(2, least, most), 4096))))
	default:
		return plain(placeholderOf(kind))
	}
}

func within(number float64, least, most *float64) float64 {
	if least != nil {
		number = math.Max(number, *least)
	}
	if most != nil {
		number = math.Min(number, *most)
	}
	return number
}
