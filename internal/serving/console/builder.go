package console

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/authoring/builder"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// maxDraft leaves room for JSON's escapes around the largest template.
const maxDraft = 4 * templates.MaxSize

// workbench is all the state of the builder. The browser holds it, and sends it
// with each edit, so any replica can answer.
type workbench struct {
	wire.TemplateFiles
	Name string `json:"name"`
	// Origin is the template that was opened, and Base the revision of it that the files are an edit of.
	Origin string `json:"origin"`
	Base   int    `json:"base"`
	// Refused holds what was typed into fields and not taken, until it is corrected or discarded.
	Refused []refusedEdit `json:"refused,omitempty"`
	// Stage and File are those on show.
	Stage string `json:"stage"`
	File  string `json:"file"`
}

func openBuilder(v *visit) (*page, error) {
	bench := workbench{Name: "untitled", TemplateFiles: wire.TemplateFiles{Files: builder.Blank("untitled")}}
	if from := v.query.Get("from"); from != "" {
		pulled, err := v.pull(from)
		if err != nil {
			return nil, err
		}
		bench = workbench{TemplateFiles: pulled.TemplateFiles, Name: pulled.Name, Origin: pulled.Name, Base: pulled.Revision}
	}
	return v.builderPage(bench, edit{})
}

func editInBuilder(v *visit) (*page, error) {
	var body struct {
		Bench workbench
		Edit  edit
	}
	if err := json.NewDecoder(v.request.Body).Decode(&body); err != nil {
		return nil, problem(http.StatusBadRequest, "the draft could not be read: "+err.Error())
	}
	return v.builderPage(body.Bench, body.Edit)
}

func (v *visit) builderPage(bench workbench, e edit) (*page, error) {
	var modules wire.Modules
	if err := v.get("/modules", &modules); err != nil {
		return nil, err
	}
	var recipes wire.Templates
	if err := v.get("/templates", &recipes); err != nil {
		return nil, err
	}
	data := &builderData{workbench: bench, Recipes: recipes.Items}
	for _, module := range modules.Items {
		data.Kinds = append(data.Kinds, module.Description)
	}
	if data.Files == nil {
		data.Files = map[string]string{}
	}
	data.record(e, data.apply(v, e))
	if draft, err := data.open(v); err == nil {
		data.describe(draft, e)
	}
	data.check(v)
	if err := data.compare(v); err != nil {
		return nil, err
	}
	return &page{file: "builder.html", Title: "Builder", Section: "builder", Data: data}, nil
}

// open fails if the files cannot be read, and passes over an import that cannot.
// The check reports both, with their lines.
func (b *builderData) open(v *visit) (*builder.Draft, error) {
	if _, opaque := b.Base64[builder.MainFile]; opaque {
		return nil, errNotText(builder.MainFile)
	}
	draft, err := builder.Open(b.Files, b.Kinds)
	if err != nil {
		return nil, errors.New("the template's text has a mistake, which is shown below it; correct that first")
	}
	for _, ref := range draft.Imports() {
		var imported wire.Template
		if v.get("/templates/"+url.PathEscape(ref), &imported) != nil {
			continue
		}
		for _, stage := range imported.Stages {
			draft.Inherit(stage.Name, stage.Kind, stage.Parents)
		}
	}
	return draft, nil
}

func (v *visit) pull(ref string) (pulled wire.Pulled, err error) {
	err = v.get("/templates/"+url.PathEscape(ref)+"/files", &pulled)
	return pulled, err
}
