package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"github.com/usherq/usher/internal/base/exact"
)

// sensitiveMark follows a value through every expression that uses it.
type sensitiveMark struct{}

var (
	errNumberRange = errors.New("a number is too long, too large or too small; the range is 1e-300 to 1e300")
	errNotANumber  = errors.New("not a number")
	numberPattern  = regexp.MustCompile(`^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eEpP][+-]?[0-9]+)?$`)
)

// parseNumber refuses numbers such as 1e999999999, which are quick to write
// and take minutes to print.
func parseNumber(text string) (cty.Value, error) {
	if !numberPattern.MatchString(text) {
		return cty.NilVal, errNotANumber
	}
	if len(text) > 512 {
		return cty.NilVal, errNumberRange
	}
	number, err := cty.ParseNumberVal(text)
	if err != nil || !inRange(number.AsBigFloat()) {
		return cty.NilVal, errNumberRange
	}
	return number, nil
}

func inRange(number *big.Float) bool {
	exponent := number.MantExp(nil)
	return !number.IsInf() && exponent <= 1000 && exponent >= -1000
}

// formatNumber keeps a whole number exact, and a fraction as exact as JSON's
// readers take it: 1/3 does not need 150 digits.
func formatNumber(number *big.Float) string {
	if number.IsInt() {
		whole, _ := number.Int(nil)
		return whole.String()
	}
	nearest, _ := number.Float64()
	return strconv.FormatFloat(nearest, 'f', -1, 64)
}

// textOf spells a known string, number or bool.
func textOf(val cty.Value) (string, bool) {
	if val.IsNull() || !val.IsKnown() {
		return "", false
	}
	switch val.Type() {
	case cty.String:
		return val.AsString(), true
	case cty.Number:
		return formatNumber(val.AsBigFloat()), true
	case cty.Bool:
		return strconv.FormatBool(val.True()), true
	}
	return "", false
}

// decodeJSON reads one value, keeping numbers exact. Unlike json.Unmarshal it
// refuses a key that is given twice.
func decodeJSON(data []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	decoded, err := decodeNext(decoder, 0)
	if err == nil {
		if _, after := decoder.Token(); !errors.Is(after, io.EOF) {
			err = errors.New("there is more text after the value")
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, &jsonError{err, 1 + bytes.Count(data[:decoder.InputOffset()], []byte("\n"))}
	}
	return decoded, nil
}

type jsonError struct {
	error
	line int
}

func decodeNext(decoder *json.Decoder, depth int) (any, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("the nesting is deeper than the limit of %d levels", maxNesting)
	}
	token, err := decoder.Token()
	switch {
	case err != nil:
		return nil, err
	case token == json.Delim('{'):
		return decodeObject(decoder, depth)
	case token != json.Delim('['):
		return token, nil
	}
	list := []any{}
	for decoder.More() {
		element, err := decodeNext(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, element)
	}
	_, err = decoder.Token()
	return list, err
}

func decodeObject(decoder *json.Decoder, depth int) (any, error) {
	object := map[string]any{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string)
		if _, twice := object[key]; twice {
			return nil, fmt.Errorf("the key %q is given twice", clip(key))
		}
		if object[key], err = decodeNext(decoder, depth+1); err != nil {
			return nil, err
		}
	}
	_, err := decoder.Token()
	return object, err
}

// encodeJSON writes plain data canonically: keys sorted, nothing escaped that
// need not be.
func encodeJSON(data any) json.RawMessage {
	text, err := exact.Marshal(data)
	if err != nil {
		return json.RawMessage("null")
	}
	return text
}

// fromJSON turns what decodeJSON returns into a value.
func fromJSON(data any) (_ cty.Value, err error) {
	switch data := data.(type) {
	case string:
		return cty.StringVal(data), nil
	case bool:
		return cty.BoolVal(data), nil
	case json.Number:
		return parseNumber(data.String())
	case []any:
		elements := make([]cty.Value, len(data))
		for i, element := range data {
			if elements[i], err = fromJSON(element); err != nil {
				return cty.NilVal, err
			}
		}
		return cty.TupleVal(elements), nil
	case map[string]any:
		fields := make(map[string]cty.Value, len(data))
		for key, field := range data {
			if fields[key], err = fromJSON(field); err != nil {
				return cty.NilVal, err
			}
		}
		return cty.ObjectVal(fields), nil
	}
	return cty.NullVal(cty.DynamicPseudoType), nil
}

func parseJSON(data []byte) (cty.Value, error) {
	decoded, err := decodeJSON(data)
	if err != nil {
		return cty.NilVal, err
	}
	return fromJSON(decoded)
}

// plain turns a value into data for encodeJSON.
func plain(val cty.Value) any { return export(val, false) }

// masked is plain, with Mask for whatever is sensitive.
func masked(val cty.Value) any { return export(val, true) }

func export(val cty.Value, mask bool) any {
	if mask && val.IsMarked() {
		return Mask
	}
	val, _ = val.Unmark()
	switch kind := val.Type(); {
	case val.IsNull() || !val.IsKnown():
		return nil
	case kind == cty.String:
		return val.AsString()
	case kind == cty.Bool:
		return val.True()
	case kind == cty.Number:
		text, _ := textOf(val)
		return json.Number(text)
	case kind.IsObjectType() || kind.IsMapType():
		fields := map[string]any{}
		for key, field := range val.AsValueMap() {
			fields[key] = export(field, mask)
		}
		return fields
	}
	elements := []any{}
	for _, element := range val.AsValueSlice() {
		elements = append(elements, export(element, mask))
	}
	return elements
}

// secretsIn appends the text of each sensitive string and number in a value.
func secretsIn(found []string, val cty.Value, sensitive bool) []string {
	sensitive = sensitive || val.IsMarked()
	val, _ = val.Unmark()
	if val.IsKnown() && !val.IsNull() && val.CanIterateElements() {
		for _, element := range val.AsValueSlice() {
			found = secretsIn(found, element, sensitive)
		}
	} else if text, _ := textOf(val); sensitive && text != "" && val.Type() != cty.Bool {
		found = append(found, text)
	}
	return found
}
