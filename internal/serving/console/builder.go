package console

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/authoring/builder"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// maxDraft leaves room for JSON's escapes around the largest template.
const maxDraft = 4 * templates.MaxSize

// workbench is all the state of the builder. The browser holds it, and sends it
// with each edit, so any replica can answer.
type workbench struct {
	wire.TemplateFiles
	Name string `json:"name"`
	// Origin is the template that was opened, and Head its highest revision then.
	Origin string `json:"origin"`
	Head   int    `json:"head"`
	// Stage and File are those on show.
	Stage string `json:"stage"`
	File  string `json:"file"`
}

// edit is one step in the builder. Op says which of the other fields count.
type edit struct {
	Op, Stage, Field, Value, Key string
	Expression                   bool
}

func openBuilder(v *visit) (*page, error) {
	bench := workbench{Name: "untitled", TemplateFiles: wire.TemplateFiles{Files: builder.Blank("untitled")}}
	if from := v.query.Get("from"); from != "" {
		var pulled wire.Pulled
		if err := v.get("/templates/"+url.PathEscape(from)+"/files", &pulled); err != nil {
			return nil, err
		}
		bench = workbench{TemplateFiles: pulled.TemplateFiles, Name: pulled.Name, Origin: pulled.Name, Head: pulled.Head}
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
	if draft := data.apply(v, e, data.Kinds); draft != nil {
		data.describe(draft, e)
	}
	data.check(v)
	return &page{file: "builder.html", Title: "Builder", Section: "builder", Data: data}, nil
}

// apply makes an edit and returns the draft, or nil if usher.hcl is not HCL,
// which the check then reports with its line.
func (b *builderData) apply(v *visit, e edit, kinds []stages.Description) *builder.Draft {
	if b.Files == nil {
		b.Files = map[string]string{}
	}
	switch e.Op {
	case "name":
		b.Name = cmp.Or(e.Value, b.Name)
	case "show":
		if _, exists := b.Files[e.Value]; !exists && e.Value != "" {
			b.Files[e.Value] = ""
		}
		b.File = e.Value
	case "drop":
		delete(b.Files, e.Value)
	}
	draft, err := builder.Open(b.Files, kinds)
	if err != nil {
		return nil
	}
	inherited := v.inheritedStages(draft)
	inherit := func() {
		for _, stage := range inherited {
			draft.Inherit(stage.Name, stage.Kind, stage.Parents)
		}
	}
	inherit()
	if err := b.change(draft, e); err != nil {
		b.Refusal = capital(err.Error())
	}
	b.Files = draft.Files
	draft, _ = builder.Open(b.Files, kinds) // an edit keeps only text that parses
	inherit()
	return draft
}

func (b *builderData) change(draft *builder.Draft, e edit) (err error) {
	b.Stage = cmp.Or(e.Stage, b.Stage)
	switch e.Op {
	case "", "select", "show", "drop":
	case "name":
		err = draft.Retitle(b.Name)
	case "add":
		b.Stage, err = draft.Add(e.Value)
	case "remove":
		err = draft.Remove(e.Stage)
	case "rename":
		if err = draft.Rename(e.Stage, e.Value); err == nil {
			b.Stage = e.Value
		}
	case "set":
		err = draft.Set(e.Stage, e.Field, e.Value, e.Expression)
	case "connect":
		err = draft.Connect(e.Stage, e.Field, e.Value, e.Key)
	case "publish":
		err = draft.Publish(e.Stage, e.Value)
	default:
		err = fmt.Errorf("the builder has no edit %q; reload the page", e.Op)
	}
	return err
}

// inheritedStages passes over an import that cannot be read: the check reports it.
func (v *visit) inheritedStages(draft *builder.Draft) (inherited []wire.TemplateStage) {
	for _, ref := range draft.Imports() {
		var imported wire.Template
		if v.get("/templates/"+url.PathEscape(ref), &imported) == nil {
			inherited = append(inherited, imported.Stages...)
		}
	}
	return inherited
}
