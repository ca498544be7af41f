// Package exact reads and writes JSON without rounding its numbers or escaping its
// text, so that an ID above 2^53, or a script with a < in it, passes through Usher unchanged.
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

// Marshal is json.Marshal, but leaves <, > and & as they are.
func Marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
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
