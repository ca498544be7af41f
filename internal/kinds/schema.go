package kinds

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Schema checks a stage's config.
type Schema struct{ compiled *jsonschema.Schema }

// Fault is one way in which a config breaks its schema.
type Fault struct {
	// Field is the attribute of the stage block, or "" for the block itself.
	Field string
	// Unknown says that the kind has no such field.
	Unknown bool
	Message string
}

// CompileSchema compiles a kind's JSON Schema. An empty one accepts anything.
func CompileSchema(source json.RawMessage) (*Schema, error) {
	if len(source) == 0 || string(source) == "null" {
		source = json.RawMessage("{}")
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(source))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	const location = "usher:///config"
	compiler := jsonschema.NewCompiler()
	// By default a $ref may read files, and a schema comes from outside.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, document); err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	compiled, err := compiler.Compile(location)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	return &Schema{compiled}, nil
}

// Fields names the config's fields, in order of name.
func (s *Schema) Fields() []string {
	return slices.Sorted(maps.Keys(s.compiled.Properties))
}

// Check returns what is wrong with a config, in order of field.
func (s *Schema) Check(config json.RawMessage) []Fault {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(config))
	if err != nil {
		return []Fault{{Message: "the config is not JSON: " + err.Error()}}
	}
	// In a template, an attribute that is null counts as left out.
	if fields, ok := value.(map[string]any); ok {
		maps.DeleteFunc(fields, func(_ string, v any) bool { return v == nil })
	}
	invalid, ok := errors.AsType[*jsonschema.ValidationError](s.compiled.Validate(value))
	if !ok {
		return nil
	}
	found := faults(invalid, message.NewPrinter(language.English))
	slices.SortStableFunc(found, func(a, b Fault) int { return strings.Compare(a.Field, b.Field) })
	return found
}

// faults flattens a tree of errors into its leaves.
func faults(e *jsonschema.ValidationError, printer *message.Printer) []Fault {
	var found []Fault
	for _, cause := range e.Causes {
		found = append(found, faults(cause, printer)...)
	}
	if len(found) > 0 {
		return found
	}
	text := e.ErrorKind.LocalizedString(printer)
	if len(e.InstanceLocation) > 0 {
		return []Fault{{Field: e.InstanceLocation[0], Message: strings.Join(e.InstanceLocation, ".") + ": " + text}}
	}
	switch broken := e.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		for _, field := range broken.Properties {
			found = append(found, Fault{Field: field, Unknown: true, Message: fmt.Sprintf("there is no field %q", field)})
		}
	case *kind.Required:
		for _, field := range broken.Missing {
			found = append(found, Fault{Field: field, Message: fmt.Sprintf("the field %q is required", field)})
		}
	default:
		found = []Fault{{Message: text}}
	}
	return found
}
