package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/templates"
)

// Templates is every template, in order of name.
type Templates struct {
	Total int                 `json:"total"`
	Items []templates.Summary `json:"items"`
}

// Template is one revision, merged with its imports.
type Template struct {
	Name        string             `json:"name"`
	Revision    int                `json:"revision"`
	Description string             `json:"description,omitempty"`
	Tags        map[string]int     `json:"tags,omitempty" doc:"The revision that each of the template's tags names."`
	Retracted   string             `json:"retracted,omitempty" doc:"Why, if this revision is retracted."`
	Imports     []string           `json:"imports,omitempty" doc:"The revisions that its imports resolve to now."`
	Inputs      []*templates.Input `json:"inputs"`
	Schema      json.RawMessage    `json:"schema" doc:"The inputs as JSON Schema."`
	Stages      []TemplateStage    `json:"stages" doc:"Parents first."`
	Outputs     []TemplateOutput   `json:"outputs"`
	Lease       map[string]string  `json:"lease,omitempty" doc:"Any of idle, warn and max."`
	PoolSize    int                `json:"pool_size,omitempty"`
	Warnings    []string           `json:"warnings,omitempty" doc:"Given by a check."`
}

// TemplateStage is a node of a template's graph.
type TemplateStage struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Parents []string `json:"parents,omitempty"`
}

// TemplateOutput is what a claimed request will be given.
type TemplateOutput struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Sensitive   bool   `json:"sensitive,omitempty"`
}

// TemplatePath is the part of a path that names a template.
type TemplatePath struct {
	Name string `path:"name" doc:"NAME, NAME:REVISION or NAME:TAG."`
}

// tagged is a reply whose ETag is the template's highest revision, for If-Match.
type tagged[T any] struct {
	ETag string `header:"ETag"`
	Body T
}

func withETag[T any](head int, body T) *tagged[T] {
	return &tagged[T]{strconv.Quote(strconv.Itoa(head)), body}
}

func (s *Server) templateRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/templates", Access: AnyCaller,
		ID: "list-templates", Summary: "Every template"}, s.listTemplates)
	handle(s, Route{Method: http.MethodGet, Path: "/templates/{name}", Access: AnyCaller,
		ID: "get-template", Summary: "A template's inputs, stages and outputs"}, s.getTemplate)
	s.templatePushRoutes()
	s.templateHistoryRoutes()
}

func (s *Server) listTemplates(ctx context.Context, _ *struct{}) (*reply[Templates], error) {
	summaries, err := s.Templates.List(ctx)
	return &reply[Templates]{Templates{len(summaries), summaries}}, err
}

func (s *Server) getTemplate(ctx context.Context, in *TemplatePath) (*tagged[Template], error) {
	// The summary is read first: an ETag that is too old is safe, one too new is not.
	summary, err := s.Templates.Summary(ctx, templateName(in.Name))
	if err != nil {
		return nil, err
	}
	template, err := s.Templates.Inspect(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	revision, err := s.Templates.Revision(ctx, templates.Ref{Name: template.Name, Revision: template.Revision}.String())
	if err != nil {
		return nil, err
	}
	view := ViewTemplate(template, nil)
	view.Tags, view.Retracted = summary.Tags, revision.Retracted
	return withETag(summary.Head, view), nil
}

func templateName(ref string) string {
	name, _, _ := strings.Cut(ref, ":")
	return name
}

// ViewTemplate describes a template as the API shows it.
func ViewTemplate(t *templates.Template, warnings []string) Template {
	view := Template{
		Name: t.Name, Revision: t.Revision, Description: t.Description, Imports: strings.Fields(t.Pins)[1:],
		Inputs: append([]*templates.Input{}, t.Inputs...), Schema: t.Schema(),
		Stages: []TemplateStage{}, Outputs: []TemplateOutput{}, Lease: map[string]string{}, Warnings: warnings,
	}
	for _, stage := range t.Stages {
		view.Stages = append(view.Stages, TemplateStage{stage.Name, stage.Kind, stage.Parents})
	}
	for _, output := range t.OutputBlocks {
		view.Outputs = append(view.Outputs, TemplateOutput{output.Name, output.Description, output.Sensitive})
	}
	for name, limit := range map[string]time.Duration{"idle": t.Lease.Idle, "warn": t.Lease.Warn, "max": t.Lease.Max} {
		if limit > 0 {
			view.Lease[name] = limit.String()
		}
	}
	if t.Pool != nil {
		view.PoolSize = t.Pool.Size
	}
	return view
}
