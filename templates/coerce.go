package templates

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

// coerce reads decoded JSON as a type, the way that forms and command lines
// send it: "3" for a number, "true" for a bool, JSON in a string for a list.
func coerce(data any, kind cty.Type, field string) (cty.Value, error) {
	switch {
	case data == nil:
		return cty.NullVal(cty.DynamicPseudoType), nil
	case kind == cty.DynamicPseudoType:
		val, err := fromJSON(data)
		if err != nil {
			return cty.NilVal, inputError(field, "cannot be used: %s", err)
		}
		return val, nil
	case kind.IsPrimitiveType():
		return coercePrimitive(data, kind, field)
	}
	if text, ok := data.(string); ok {
		if decoded, err := decodeJSON([]byte(text)); err == nil && count(decoded) <= maxInputValues {
			data = decoded
		}
	}
	if kind.IsObjectType() || kind.IsMapType() {
		return coerceObject(data, kind, field)
	}
	return coerceList(data, kind, field)
}

func coercePrimitive(data any, kind cty.Type, field string) (cty.Value, error) {
	var text string
	switch data := data.(type) {
	case string:
		text = data
	case json.Number:
		text = data.String()
	case bool:
		text = strconv.FormatBool(data)
	default:
		return cty.NilVal, inputError(field, "must be a %s, not a list or an object", kind.FriendlyName())
	}
	if kind == cty.String {
		return cty.StringVal(text), nil
	}
	text = strings.ToLower(strings.TrimSpace(text))
	if kind == cty.Bool {
		if text != "true" && text != "false" {
			return cty.NilVal, inputError(field, "must be a bool: true or false")
		}
		return cty.BoolVal(text == "true"), nil
	}
	number, err := parseNumber(text)
	switch {
	case errors.Is(err, errNumberRange):
		return cty.NilVal, inputError(field, "cannot be used: %s", err)
	case err != nil || strings.Contains(text, "p"):
		return cty.NilVal, inputError(field, "must be a number, such as 3 or 0.5")
	}
	return number, nil
}

func coerceList(data any, kind cty.Type, field string) (_ cty.Value, err error) {
	list, ok := data.([]any)
	if !ok {
		return cty.NilVal, inputError(field, `must be a list, written in JSON as ["a", "b"]`)
	}
	if kind.IsTupleType() && len(list) != kind.Length() {
		return cty.NilVal, inputError(field, "must have exactly %d elements", kind.Length())
	}
	if kind.IsSetType() && kind.ElementType() != cty.String && len(list) > maxSetSize {
		return cty.NilVal, inputError(field, "has more than the limit of %d elements", maxSetSize)
	}
	elements := make([]cty.Value, len(list))
	for i, element := range list {
		var elementType cty.Type
		if kind.IsTupleType() {
			elementType = kind.TupleElementType(i)
		} else {
			elementType = kind.ElementType()
		}
		if elements[i], err = coerce(element, elementType, fmt.Sprintf("%s[%d]", field, i)); err != nil {
			return cty.NilVal, err
		}
	}
	return cty.TupleVal(elements), nil
}

func coerceObject(data any, kind cty.Type, field string) (_ cty.Value, err error) {
	object, ok := data.(map[string]any)
	if !ok {
		return cty.NilVal, inputError(field, `must be an object, written in JSON as {"key": "value"}`)
	}
	fields := make(map[string]cty.Value, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		var fieldType cty.Type
		switch {
		case kind.IsMapType():
			fieldType = kind.ElementType()
		case kind.HasAttribute(key):
			fieldType = kind.AttributeType(key)
		default:
			return cty.NilVal, inputError(field, "has no key %q; %s", clip(key), suggest(key, slices.Collect(maps.Keys(kind.AttributeTypes()))))
		}
		if fields[key], err = coerce(object[key], fieldType, field+"."+key); err != nil {
			return cty.NilVal, err
		}
	}
	return cty.ObjectVal(fields), nil
}
