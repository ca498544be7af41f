package console

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

type formData struct {
	Template wire.Template
	// Ref is the template as the request will name it.
	Ref      string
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

// formPage with ?again=ID offers what the request asked for, unless the path names a tag or revision.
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
	if sameAgain && earlier.AskedFor != "" {
		ref += ":" + earlier.AskedFor
	}
	var template wire.Template
	err := v.get("/templates/"+url.PathEscape(ref), &template)
	if sameAgain && refusedWith(err, http.StatusNotFound) != "" { // The tag has been removed.
		ref = templates.Ref{Name: earlier.Template, Revision: earlier.Revision}.String()
		err = v.get("/templates/"+url.PathEscape(ref), &template)
	}
	if err != nil {
		return nil, err
	}
	return newFormPage(template, ref, nil, earlier), nil
}
