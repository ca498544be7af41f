package api

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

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
	s.templateArchiveRoutes()
	s.templateSyncRoutes()
}

type listTemplatesInput struct {
	Archived bool `query:"archived" doc:"List those that are archived, in place of the others."`
}

func (s *Server) listTemplates(ctx context.Context, in *listTemplatesInput) (*reply[wire.Templates], error) {
	all, err := s.Templates.List(ctx)
	if err != nil {
		return nil, err
	}
	summaries := []templates.Summary{}
	for _, summary := range all {
		archived, err := s.isArchived(ctx, summary)
		if err != nil {
			return nil, err
		}
		if archived == in.Archived {
			summaries = append(summaries, summary)
		}
	}
	return &reply[wire.Templates]{wire.Templates{Total: len(summaries), Items: summaries}}, nil
}

func (s *Server) getTemplate(ctx context.Context, in *TemplatePath) (*tagged[wire.Template], error) {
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
	view := wire.ViewTemplate(template, nil)
	view.Tags, view.Retracted = summary.Tags, revision.Retracted
	view.Archived, err = s.isArchived(ctx, summary)
	return withETag(summary.Head, view), err
}

func templateName(ref string) string {
	name, _, _ := strings.Cut(ref, ":")
	return name
}
