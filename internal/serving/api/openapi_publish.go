package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/base/exact"
)

// node is an object in the OpenAPI document.
type node = map[string]any

// publish writes the OpenAPI document. Bodies are checked against schemas that take
// every form of a field, such as "70" for 70. A generated client is better off with one.
func publish(api *huma.OpenAPI) ([]byte, error) {
	var document node
	text, err := json.Marshal(api)
	if err == nil {
		err = exact.Unmarshal(text, &document)
	}
	if err != nil {
		return nil, fmt.Errorf("write the OpenAPI document: %w", err)
	}
	for _, schema := range document["components"].(node)["schemas"].(node) {
		fields, _ := schema.(node)["properties"].(node)
		required, _ := schema.(node)["required"].([]any)
		for name, field := range fields {
			narrowField(name, field.(node), slices.Contains(required, any(name)))
		}
	}
	for _, path := range document["paths"].(node) {
		for _, operation := range path.(node) {
			parameters, _ := operation.(node)["parameters"].([]any)
			for _, parameter := range parameters {
				dropNull(parameter.(node)["schema"].(node))
			}
		}
	}
	return json.Marshal(document)
}

var anyScalar = []any{node{"type": "string"}, node{"type": "number"}, node{"type": "boolean"}}

func narrowField(name string, field node, required bool) {
	isScalar := reflect.DeepEqual(field["anyOf"], anyScalar)
	switch {
	case isScalar && name == "priority":
		delete(field, "anyOf")
		maps.Copy(field, node{"type": "integer", "minimum": 1, "maximum": 100})
	case isScalar && name != "value": // A setting's value does come in all three.
		delete(field, "anyOf")
		field["type"] = "string"
	case name == "inputs" && field["type"] == nil && field["$ref"] == nil:
		maps.Copy(field, node{"type": "object", "additionalProperties": true})
	case !required || name == "items": // An optional list is left out when it is empty.
		dropNull(field)
	}
}

func dropNull(list node) {
	if reflect.DeepEqual(list["type"], []any{"array", "null"}) {
		list["type"] = "array"
	}
}

// neverNullItems gives an empty list the items [], as the document promises.
func neverNullItems(_ huma.Context, _ string, body any) (any, error) {
	value := reflect.Indirect(reflect.ValueOf(body))
	if value.Kind() != reflect.Struct {
		return body, nil
	}
	items := value.FieldByName("Items")
	if items.Kind() != reflect.Slice || !items.IsNil() {
		return body, nil
	}
	filled := reflect.New(value.Type())
	filled.Elem().Set(value)
	filled.Elem().FieldByName("Items").Set(reflect.MakeSlice(items.Type(), 0, 0))
	return filled.Interface(), nil
}
