package manticore

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// deepestField bounds the brackets in the name of a form's field.
const deepestField = 8

var errBody = refuse(http.StatusBadRequest, "The body must be a JSON object of at most 1 MiB")

// readFields reads a JSON object or a form. `curl -d` calls JSON a form, so the first character counts too.
func readFields(contentType string, body []byte) (fields map[string]json.RawMessage, err error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return nil, nil
	}
	if kind, _, _ := mime.ParseMediaType(contentType); kind == "application/x-www-form-urlencoded" && body[0] != '{' {
		if body, err = formAsJSON(string(body)); err != nil {
			return nil, refuse(http.StatusBadRequest, "The form cannot be read: "+err.Error())
		}
	}
	if json.Unmarshal(body, &fields) != nil {
		return nil, errBody
	}
	return fields, nil
}

// formAsJSON nests fields as Express does: core[build]=x is an object, and a repeated name or tags[]=x is a list.
func formAsJSON(text string) ([]byte, error) {
	form, err := url.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	root := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(form)) {
		var value any = form[name]
		bare, isList := strings.CutSuffix(name, "[]")
		if !isList && len(form[name]) == 1 {
			value = form.Get(name)
		}
		if strings.Count(bare, "[") > deepestField {
			return nil, fmt.Errorf("the field %.60q is nested too deeply", name)
		}
		if !place(root, strings.Split(strings.ReplaceAll(bare, "]", ""), "["), value) {
			return nil, fmt.Errorf("the field %.60q conflicts with another", name)
		}
	}
	return json.Marshal(root)
}

// place fails if a value is in the way.
func place(object map[string]any, path []string, value any) bool {
	held, taken := object[path[0]]
	if len(path) == 1 {
		object[path[0]] = value
		return !taken
	}
	if !taken {
		held = map[string]any{}
		object[path[0]] = held
	}
	inner, isObject := held.(map[string]any)
	return isObject && place(inner, path[1:], value)
}
