// Package exact decodes JSON without rounding its numbers, so that an ID above
// 2^53 passes through Usher unchanged.
package exact

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Unmarshal is json.Unmarshal, but gives a json.Number where that gives a float64.
func Unmarshal(text []byte, into any) error {
	if !json.Valid(text) { // a Decoder would accept what follows the first value
		return json.Unmarshal(text, into)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// Equal compares two values that Unmarshal gave. A module may write 2 as 2.0.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case json.Number:
		b, ok := b.(json.Number)
		if !ok || !strings.ContainsAny(string(a+b), ".eE") {
			return a == b
		}
		x, _ := a.Float64()
		y, _ := b.Float64()
		return x == y
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, Equal)
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, Equal)
	}
	return a == b
}
