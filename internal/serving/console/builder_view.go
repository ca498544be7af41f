package console

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/authoring/builder"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

type builderData struct {
	workbench
	Kinds   []stages.Description
	Recipes []templates.Summary

	Graph graph
	// Parsed says that there is a canvas to show.
	Parsed   bool
	Selected *inspector
	// Refusal says why the last button did nothing.
	Refusal string
	// Problems and Warnings are what saving would be told. Unchecked says why that is not known.
	Problems  []wire.Cause
	Warnings  []string
	Unchecked string

	Newer *newer
	Saved *saved
}

// inspector is the form of one stage.
type inspector struct {
	*builder.Stage
	Title   stageField
	Fields  []stageField
	Missing []string
	Offers  []builder.Offer
	// From is the stage that a connection was just dragged from.
	From  string
	Links []string
}

// stageField shows what was typed in place of the draft's value, if that was refused.
type stageField struct {
	builder.Field
	Refusal string
}

// Multiline reports whether Enter begins a new line in the field.
func (f stageField) Multiline() bool {
	return f.Widget == "textarea" || strings.Contains(f.Value, "\n")
}

func (b *builderData) stageField(stage string, field builder.Field) stageField {
	for _, refused := range b.Refused {
		if refused.Stage == stage && refused.Field == field.Name {
			field.Value, field.Expression = refused.Value, refused.Expression
			return stageField{field, refused.Reason}
		}
	}
	return stageField{Field: field}
}

// State is what the browser keeps.
func (b *builderData) State() string { return text(b.workbench) }

// FileNames lists the files that can be edited as text, usher.hcl first.
func (b *builderData) FileNames() []string {
	names := slices.Sorted(maps.Keys(b.Files))
	if i := slices.Index(names, builder.MainFile); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, builder.MainFile)
	}
	return names
}

// Shown is the file in the editor.
func (b *builderData) Shown() string {
	if _, exists := b.Files[b.File]; exists {
		return b.File
	}
	return append(b.FileNames(), builder.MainFile)[0]
}

// Text is what the editor holds.
func (b *builderData) Text() string { return builder.Plain(b.Files[b.Shown()]) }

func (b *builderData) describe(draft *builder.Draft, e edit) {
	targets := map[string][]string{}
	for _, stage := range draft.Stages {
		for _, offer := range draft.Offers(stage) {
			targets[offer.From] = append(targets[offer.From], stage.Name)
		}
	}
	nodes := make([]node, len(draft.Stages))
	for i, stage := range draft.Stages {
		nodes[i] = node{
			ID: stage.Name, Label: stage.Name, Note: stage.Kind, Parents: stage.Parents,
			Editable: true, Selected: stage.Name == b.Stage, Targets: strings.Join(slices.Compact(targets[stage.Name]), " "),
		}
		if missing := draft.Missing(stage); len(missing) > 0 {
			nodes[i].State, nodes[i].Note = "incomplete", "needs "+strings.Join(missing, ", ")
		} else if stage.Inherited() {
			nodes[i].Note += " · imported"
		}
	}
	b.Parsed, b.Graph = true, layOut(nodes)
	if stage := draft.Stage(b.Stage); stage != nil {
		b.Selected = &inspector{
			Stage: stage, Title: b.stageField(stage.Name, builder.Field{Value: stage.Name}),
			Missing: draft.Missing(stage), Offers: draft.Offers(stage), Links: draft.Links(stage),
		}
		for _, field := range draft.Fields(stage) {
			b.Selected.Fields = append(b.Selected.Fields, b.stageField(stage.Name, field))
		}
		if e.Op == "select" && e.Value != "" {
			b.Selected.From = e.Value
			b.Selected.Offers = slices.DeleteFunc(b.Selected.Offers, func(o builder.Offer) bool { return o.From != e.Value })
		}
	}
}

// check asks the API what it would say to the draft.
func (b *builderData) check(v *visit) {
	if len(b.Files)+len(b.Base64) == 0 { // the API would check the stored files
		b.Problems = []wire.Cause{{Message: "The template has no files. Add usher.hcl, or press Undo."}}
		return
	}
	var checked wire.Template
	err := v.call(http.MethodPost, "/templates/"+url.PathEscape(b.Name)+"/check", b.TemplateFiles, &checked)
	b.Warnings = checked.Warnings
	if refused, ok := errors.AsType[*api.Problem](err); ok && len(refused.Errors) > 0 {
		for _, cause := range refused.Errors {
			cause.Message = inPageWords(cause.Message)
			b.Problems = append(b.Problems, cause)
		}
	} else if err != nil {
		b.Unchecked = err.Error()
	}
}
