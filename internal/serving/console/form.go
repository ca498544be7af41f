package console

import (
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// control is the part of a form that asks for one input.
type control struct {
	*templates.Input
	// Widget is select, text, password, number or lines.
	Widget string
	// JSON says that what is entered is JSON, and not a string.
	JSON        bool
	Value       string
	Choices     []string
	Least, Most string
	// Needed says that the form cannot be sent without it.
	Needed bool
}

// controls makes a form of a template's inputs. Current is nil for a new request.
func controls(inputs []*templates.Input, current map[string]json.RawMessage) []control {
	form := make([]control, len(inputs))
	for i, input := range inputs {
		form[i] = newControl(input)
		value, has := current[input.Name]
		if !has {
			value = input.Default
		}
		if form[i].Needed = input.Required && !has; !input.Sensitive {
			form[i].Value = text(value)
		}
		if strings.Contains(form[i].Value, "\n") {
			form[i].Widget = "lines"
		}
	}
	return form
}

func newControl(input *templates.Input) control {
	c := control{Input: input, Widget: "text", JSON: input.Type != "string" && input.Type != "any", Least: bound(input.Min), Most: bound(input.Max)}
	switch {
	case input.Sensitive:
		c.Widget = "password"
	case strings.Contains(input.Type, "("):
		c.Widget = "lines"
	case input.Type == "bool":
		c.Widget, c.Choices = "select", []string{"true", "false"}
	case len(input.Options) > 0:
		c.Widget = "select"
		for _, option := range input.Options {
			c.Choices = append(c.Choices, text(option))
		}
	case input.Type == "number":
		c.Widget = "number"
	}
	return c
}

func bound(limit *float64) string {
	if limit == nil {
		return ""
	}
	return strconv.FormatFloat(*limit, 'f', -1, 64)
}

type formData struct {
	Template wire.Template
	// Ref is the template as the request will name it.
	Ref      string
	Controls []control
	// Key makes one request of a form that is sent twice.
	Key string
	// Seat is nil unless the form is an invitation's.
	Seat *seat
}

func newFormPage(template wire.Template, ref string, own *seat) *page {
	data := formData{Template: template, Ref: ref, Controls: controls(template.Inputs, nil), Key: rand.Text(), Seat: own}
	return &page{file: "form.html", Title: template.Name, Section: "templates", Data: data}
}

func formPage(v *visit) (*page, error) {
	var template wire.Template
	err := v.get("/templates/"+v.segment("name"), &template)
	return newFormPage(template, v.request.PathValue("name"), nil), err
}
