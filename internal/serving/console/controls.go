package console

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/usherq/usher/templates"
)

// control is the part of a form that asks for one input.
type control struct {
	*templates.Input
	// Value is what the field holds at first. While it holds Initial, nothing is sent for it.
	Value, Initial string
	// Exact is Value as JSON, where the field might alter it.
	Exact string
	// Choices is empty unless the value is one of a few.
	Choices []inputChoice
	// Needed says that the form cannot be sent without it.
	Needed bool
	// Set says that a live request has a value for it.
	Set bool
}

type inputChoice struct{ Label, JSON string }

// controls makes a form of a template's inputs. Current is nil for a new request.
func controls(inputs []*templates.Input, current map[string]json.RawMessage) []control {
	form := make([]control, len(inputs))
	for i, input := range inputs {
		value, has := current[input.Name]
		if !has {
			value = input.Default
		}
		c := control{Input: input, Needed: input.Required && !has, Set: has}
		c.Choices = c.choices()
		c.Value = c.show(value)
		c.Initial = c.Value
		form[i] = c
	}
	return form
}

// fill enters a value for the visitor, unless it is masked or no longer on offer.
func (c *control) fill(value json.RawMessage) {
	shown := c.show(value)
	if c.Sensitive || text(value) == templates.Mask || shown == "" && len(c.Choices) > 0 {
		return
	}
	if c.Value = shown; c.IsText() {
		c.Exact = string(value)
	}
}

// show returns a value as the field holds it.
func (c *control) show(value json.RawMessage) string {
	if c.Sensitive {
		return ""
	}
	if len(c.Choices) == 0 {
		return text(value)
	}
	isIt := func(one inputChoice) bool { return text(json.RawMessage(one.JSON)) == text(value) }
	if i := slices.IndexFunc(c.Choices, isIt); i >= 0 {
		return c.Choices[i].JSON
	}
	return ""
}

// choices begins with an empty one if the input has no default to fall back on.
func (c *control) choices() (all []inputChoice) {
	options := c.Options
	if c.Type == "bool" {
		options = []json.RawMessage{[]byte("true"), []byte("false")}
	}
	if c.Sensitive || c.Collection() || len(options) == 0 {
		return nil
	}
	if c.Needed {
		all = append(all, inputChoice{Label: "Choose…"})
	} else if !c.Required && text(c.Default) == "" {
		all = append(all, inputChoice{Label: "None"})
	}
	for _, option := range options {
		all = append(all, inputChoice{text(option), string(option)})
	}
	return all
}

// IsText is false for an input whose field holds JSON, which the API reads from the text as it was typed.
func (c *control) IsText() bool { return c.Type == "string" || c.Type == "any" }

// Unsigned says that a phone's keypad will do, which may have no minus.
func (c *control) Unsigned() bool { return c.Type == "number" && c.Min != nil && *c.Min >= 0 }

func (c *control) Collection() bool { return strings.Contains(c.Type, "(") }
func (c *control) Least() string    { return bound(c.Min) }
func (c *control) Most() string     { return bound(c.Max) }

func bound(limit *float64) string {
	if limit == nil {
		return ""
	}
	return strconv.FormatFloat(*limit, 'f', -1, 64)
}
