package templates

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Bind checks a client's inputs, converts them to their types and fills in the
// defaults. Equal inputs give equal bytes. The error is an *InputError; it
// has no Field if the template has no stages and is only there to be imported.
func (t *Template) Bind(given map[string]json.RawMessage) (json.RawMessage, error) {
	if len(t.Stages) == 0 {
		message := fmt.Sprintf("template %q has no stages: it can be imported, but not requested", t.Name)
		return nil, &InputError{Message: message}
	}
	return t.bind(given)
}

func (t *Template) bind(given map[string]json.RawMessage) (json.RawMessage, error) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if t.input(name) == nil {
			return nil, &InputError{name, fmt.Sprintf("unknown input %q; %s", clip(name), suggest(name, t.inputNames()))}
		}
	}
	bound := make(map[string]json.RawMessage, len(t.Inputs))
	var texts textCheck
	for _, stage := range t.Stages {
		if stage.job != nil {
			texts.openers = append(texts.openers, stage.job.openers...)
		}
	}
	for _, in := range t.Inputs {
		var err error
		if bound[in.Name], err = in.bind(given[in.Name], &texts); err != nil {
			return nil, err
		}
	}
	return encodeJSON(bound), nil
}

func (in *Input) bind(given json.RawMessage, texts *textCheck) (json.RawMessage, error) {
	var data any
	if len(given) > 0 {
		var err error
		if data, err = decodeJSON(given); err != nil {
			return nil, inputError(in.Name, "is not valid JSON: %s", err)
		}
	}
	switch {
	case data == nil && in.Required:
		return nil, inputError(in.Name, "is required (%s)", strings.TrimSuffix(in.Type+": "+in.Description, ": "))
	case data == nil:
		return in.fallback, nil
	case data == Mask && in.Sensitive:
		return nil, inputError(in.Name, "is %q, which only stands in for the real value; send that", Mask)
	}
	// An untyped input whose default is a list or an object takes those as text too.
	if text, ok := data.(string); ok && in.kind == cty.DynamicPseudoType && bytes.ContainsAny(in.fallback[:1], "[{") {
		if decoded, err := decodeJSON([]byte(text)); err == nil {
			data = decoded
		}
	}
	val, err := in.accept(data)
	if err != nil {
		return nil, err
	}
	data = plain(val)
	bound := encodeJSON(data)
	// The default is the author's text, and may mean to be expanded.
	if in.verbatim || bytes.Equal(bound, in.fallback) {
		return bound, nil
	}
	return bound, texts.check(in.Name, data)
}

// accept converts decoded JSON to the input's type and applies its rules.
func (in *Input) accept(data any) (cty.Value, error) {
	if count(data) > maxInputValues {
		return cty.NilVal, inputError(in.Name, "has more than the limit of %d values", maxInputValues)
	}
	val, err := coerce(data, in.kind, in.Name)
	if err != nil {
		return cty.NilVal, err
	}
	if in.optional != nil {
		val = in.optional.Apply(val)
	}
	if val, err = convert.Convert(val, in.kind); err != nil {
		return cty.NilVal, inputError(in.Name, "does not fit its type: %s", err)
	}
	if val.IsNull() {
		return val, nil
	}
	return val, in.check(val)
}

// count gives the number of values in decoded JSON.
func count(data any) int {
	total := 1
	switch data := data.(type) {
	case []any:
		for _, element := range data {
			total += count(element)
		}
	case map[string]any:
		for _, field := range data {
			total += count(field)
		}
	}
	return total
}

func inputError(field, format string, args ...any) error {
	return &InputError{field, fmt.Sprintf("input %q ", clip(field)) + fmt.Sprintf(format, args...)}
}

// textCheck refuses text that Nomad would expand, also where only two values
// side by side would spell the opening.
type textCheck struct {
	// openers are the job files' own delimiters.
	openers []string
	// opens and continues name the last fields that could be either half.
	opens, continues string
}

func (c *textCheck) check(field string, data any) error {
	switch data := data.(type) {
	case string:
		return c.checkString(field, data)
	case []any:
		for i, element := range data {
			if err := c.check(fmt.Sprintf("%s[%d]", field, i), element); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if err := c.checkString(field, key); err != nil {
				return err
			}
			if err := c.check(field+"."+key, data[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *textCheck) checkString(field, text string) error {
	if err := checkText(text, c.openers); err != nil {
		return inputError(field, "%s", err)
	}
	opens, continues := strings.HasSuffix(text, "$") || strings.HasSuffix(text, "{"), strings.HasPrefix(text, "{")
	switch {
	case continues && c.opens != "":
		return inputError(field, `starts with "{" and input %q ends with "$" or "{"; side by side, Nomad would expand them`, clip(c.opens))
	case opens && c.continues != "":
		return inputError(field, `ends with "$" or "{" and input %q starts with "{"; side by side, Nomad would expand them`, clip(c.continues))
	}
	if opens {
		c.opens = field
	}
	if continues {
		c.continues = field
	}
	return nil
}

// MaskInputs returns bound inputs with Mask for each sensitive one.
func (t *Template) MaskInputs(bound json.RawMessage) json.RawMessage {
	if !t.hasSensitiveInput() {
		return bound
	}
	fields := fieldsOf(bound)
	for _, in := range t.Inputs {
		if field, ok := fields[in.Name]; ok && in.Sensitive && string(field) != "null" {
			fields[in.Name] = encodeJSON(Mask)
		}
	}
	return encodeJSON(fields)
}

// Secrets returns the texts within the sensitive inputs, to be masked in logs.
func (t *Template) Secrets(bound json.RawMessage) []string {
	if !t.hasSensitiveInput() {
		return nil
	}
	var secrets []string
	fields := fieldsOf(bound)
	for _, in := range t.Inputs {
		if val, err := parseJSON(fields[in.Name]); in.Sensitive && err == nil {
			secrets = secretsIn(secrets, val, true)
		}
	}
	return distinct(secrets)
}

func (t *Template) hasSensitiveInput() bool {
	return slices.ContainsFunc(t.Inputs, func(in *Input) bool { return in.Sensitive })
}

// fieldsOf splits bound inputs. Anything else has no fields.
func fieldsOf(bound json.RawMessage) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(bound, &fields); err != nil || fields == nil {
		return map[string]json.RawMessage{}
	}
	return fields
}

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
