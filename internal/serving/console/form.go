package console

import (
	"crypto/rand"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

type formData struct {
	Template wire.Template
	// Ref is the template as the request will name it.
	Ref string
	// Tag is the tag in Ref, if it has one.
	Tag      string
	Controls []control
	// Key makes one request of a form that is sent twice.
	Key string
	// Seat is nil unless the form is an invitation's.
	Seat *seat
	// Earlier is the request from which the form is filled in, if any.
	Earlier *wire.Request
}

// newFormPage takes an earlier request to ask for again, or nil.
func newFormPage(template wire.Template, ref string, own *seat, earlier *wire.Request) *page {
	data := formData{Template: template, Ref: ref, Controls: controls(template.Inputs, nil), Key: rand.Text(), Seat: own, Earlier: earlier}
	if _, tag, _ := strings.Cut(ref, ":"); own == nil && template.Tags[tag] != 0 {
		data.Tag = tag
	}
	if earlier != nil {
		given := fields(earlier.Inputs)
		for i, input := range template.Inputs {
			if value, has := given[input.Name]; has {
				data.Controls[i].fill(value)
			}
		}
	}
	return &page{file: "form.html", Title: template.Name, Section: "templates", Data: data}
}

// formPage with ?again=ID offers the revision that the request ran, unless the path names another.
func formPage(v *visit) (*page, error) {
	var earlier *wire.Request
	if id := v.query.Get("again"); id != "" {
		var err error
		if earlier, err = v.lookUp(id); err != nil {
			return nil, err
		}
	}
	ref := v.request.PathValue("name")
	if name, _, _ := strings.Cut(ref, ":"); earlier != nil && earlier.Template != name {
		earlier = nil
	}
	sameAgain := earlier != nil && earlier.Template == ref
	if sameAgain {
		ref = templates.Ref{Name: ref, Revision: earlier.Revision}.String()
	}
	var template wire.Template
	if err := v.get("/templates/"+url.PathEscape(ref), &template); err != nil {
		return nil, err
	}
	if tag := tagOf(template); sameAgain && tag != "" {
		ref = template.Name + ":" + tag
	}
	return newFormPage(template, ref, nil, earlier), nil
}

// tagOf returns a tag that an author has pointed at the revision, or "".
func tagOf(template wire.Template) string {
	for _, tag := range slices.Sorted(maps.Keys(template.Tags)) {
		if template.Tags[tag] == template.Revision && tag != templates.Latest {
			return tag
		}
	}
	return ""
}
