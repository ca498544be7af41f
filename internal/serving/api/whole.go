package api

import (
	"bytes"
	"encoding/json"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/wire"
)

// wholeNumber is an integer that may be written 50.0, in a part of a body that has no schema.
type wholeNumber int64

func (n *wholeNumber) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(wire.Whole(text), (*int64)(n))
}

// withWholeNumbers rewrites 50.0 as 50 where the schema has an integer. JSON Schema
// takes it for one, and encoding/json does not. The text must fit the schema.
func withWholeNumbers(registry huma.Registry, schema *huma.Schema, text []byte) []byte {
	schema = followRefs(registry, schema)
	if schema == nil || schema.Type == "" || !mayHaveFloat(text) {
		return text
	}
	changed := false
	rewrite := func(schema *huma.Schema, old json.RawMessage) json.RawMessage {
		rewritten := withWholeNumbers(registry, schema, old)
		changed = changed || !bytes.Equal(old, rewritten)
		return rewritten
	}
	var whole any
	switch schema.Type {
	case huma.TypeInteger:
		return wire.Whole(text)
	case huma.TypeArray:
		var items []json.RawMessage
		_ = json.Unmarshal(text, &items)
		for i := range items {
			items[i] = rewrite(schema.Items, items[i])
		}
		whole = items
	case huma.TypeObject:
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(text, &fields)
		for name, value := range fields {
			field, known := schema.Properties[name]
			if !known {
				field, _ = schema.AdditionalProperties.(*huma.Schema)
			}
			fields[name] = rewrite(field, value)
		}
		whole = fields
	}
	if !changed {
		return text
	}
	text, _ = exact.Marshal(whole) // all of it came from JSON
	return text
}

// mayHaveFloat spares most bodies another parse.
func mayHaveFloat(text []byte) bool {
	for i := 1; i < len(text); i++ {
		if c := text[i]; (c == '.' || c == 'e' || c == 'E') && '0' <= text[i-1] && text[i-1] <= '9' {
			return true
		}
	}
	return false
}
