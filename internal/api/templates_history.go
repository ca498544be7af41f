package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/usherq/usher/templates"
)

// TemplateLog is a template's pushes, tag moves and retractions, newest first.
type TemplateLog struct {
	Items []templates.Entry `json:"items"`
}

// TemplateRevisions is a template's revisions, newest first.
type TemplateRevisions struct {
	Total int                  `json:"total"`
	Items []templates.Revision `json:"items"`
}

// Pulled is a revision's files as they were pushed.
type Pulled struct {
	Name     string `json:"name"`
	Revision int    `json:"revision"`
	Head     int    `json:"head" doc:"The highest revision, to send as If-Match with an edit."`
	TemplateFiles
}

// TemplateDiff is the difference between two revisions.
type TemplateDiff struct {
	From string `json:"from"`
	To   string `json:"to"`
	Diff string `json:"diff" doc:"In unified form; empty if they are the same."`
}

// MergedTemplate is every value of a template, with its origin.
type MergedTemplate struct {
	Pins   []string                `json:"pins" doc:"The revision, and those that its imports resolve to."`
	Blocks []templates.MergedBlock `json:"blocks"`
}

// TemplateImporters is who imports a template.
type TemplateImporters struct {
	Total int                  `json:"total"`
	Items []templates.Importer `json:"items"`
}

// MoveTag is the body of PUT /templates/{name}/tags/{tag}.
type MoveTag struct {
	Revision int    `json:"revision,omitempty" minimum:"1" doc:"By default, the one that the path names."`
	Message  string `json:"message,omitempty"`
}

// Retract is the body of POST /templates/{name}/retract.
type Retract struct {
	Reason      string `json:"reason" doc:"Whoever asks for the revision is told it."`
	Replacement int    `json:"replacement,omitempty" minimum:"1" doc:"Where its tags move. By default, the nearest earlier revision that is not retracted."`
}

// Logged is what a change added to a template's log.
type Logged struct {
	templates.Entry
	Warnings []string `json:"warnings,omitempty"`
}

type templateLogInput struct {
	TemplatePath
	Limit int `query:"limit" minimum:"0" doc:"By default, all."`
}

type templateDiffInput struct {
	TemplatePath
	From string `query:"from" doc:"A revision or tag. By default, the revision before."`
	To   string `query:"to" doc:"A revision or tag. By default, the one that the path names."`
}

type moveTagInput struct {
	TemplatePath
	Tag  string `path:"tag"`
	Body *MoveTag
}

type removeTagInput struct {
	TemplatePath
	Tag string `path:"tag"`
}

type retractInput struct {
	TemplatePath
	Body Retract
}

func (s *Server) templateHistoryRoutes() {
	read := func(part, summary string) Route {
		return Route{Method: http.MethodGet, Path: "/templates/{name}/" + part, Access: Author, ID: "get-template-" + part, Summary: summary}
	}
	handle(s, read("log", "Pushes, tag moves and retractions"), s.templateLog)
	handle(s, read("revisions", "Every revision, with its tags"), s.templateRevisions)
	handle(s, read("files", "A revision's files as they were pushed"), s.pullTemplate)
	handle(s, read("diff", "The difference between two revisions"), s.diffTemplate)
	handle(s, read("merged", "Every value, with the revision that it comes from"), s.mergedTemplate)
	handle(s, read("importers", "The templates that import this one"), s.templateImporters)
	handle(s, Route{Method: http.MethodPut, Path: "/templates/{name}/tags/{tag}", Access: Author,
		ID: "tag-template", Summary: "Point a tag at a revision"}, s.moveTag)
	handle(s, Route{Method: http.MethodDelete, Path: "/templates/{name}/tags/{tag}", Access: Author,
		ID: "untag-template", Summary: "Remove a tag"}, s.removeTag)
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/retract", Access: Author,
		ID: "retract-template", Summary: "Refuse new requests for a revision"}, s.retractTemplate)
}

func (s *Server) templateLog(ctx context.Context, in *templateLogInput) (*reply[TemplateLog], error) {
	entries, err := s.Templates.Log(ctx, templateName(in.Name), in.Limit)
	return &reply[TemplateLog]{TemplateLog{entries}}, err
}

func (s *Server) templateRevisions(ctx context.Context, in *TemplatePath) (*reply[TemplateRevisions], error) {
	revisions, err := s.Templates.Revisions(ctx, templateName(in.Name))
	return &reply[TemplateRevisions]{TemplateRevisions{len(revisions), revisions}}, err
}

func (s *Server) pullTemplate(ctx context.Context, in *TemplatePath) (*tagged[Pulled], error) {
	if _, err := templateAuthor(ctx, in.Name); err != nil {
		return nil, err
	}
	summary, err := s.Templates.Summary(ctx, templateName(in.Name))
	if err != nil {
		return nil, err
	}
	source, revision, err := s.Templates.Pull(ctx, in.Name)
	return withETag(summary.Head, Pulled{source.Name, revision, summary.Head, FilesOf(source)}), err
}

func (s *Server) diffTemplate(ctx context.Context, in *templateDiffInput) (*reply[TemplateDiff], error) {
	if _, err := templateAuthor(ctx, in.Name); err != nil {
		return nil, err
	}
	name, ref := templateName(in.Name), in.Name
	if in.To != "" {
		ref = name + ":" + in.To
	}
	to, toRevision, err := s.Templates.Pull(ctx, ref)
	if err != nil {
		return nil, err
	}
	label := func(revision int) string { return templates.Ref{Name: name, Revision: revision}.String() }
	var from templates.Source
	var fromRevision int
	if in.From != "" {
		from, fromRevision, err = s.Templates.Pull(ctx, name+":"+in.From)
	} else if toRevision > 1 {
		from, fromRevision, err = s.Templates.Pull(ctx, label(toRevision-1))
	}
	diff := TemplateDiff{From: label(fromRevision), To: label(toRevision)}
	diff.Diff = templates.Diff(diff.From, from, diff.To, to)
	return &reply[TemplateDiff]{diff}, err
}

func (s *Server) mergedTemplate(ctx context.Context, in *TemplatePath) (*reply[MergedTemplate], error) {
	if _, err := templateAuthor(ctx, in.Name); err != nil {
		return nil, err
	}
	template, err := s.Templates.Inspect(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	return &reply[MergedTemplate]{MergedTemplate{strings.Fields(template.Pins), template.Merged()}}, nil
}

func (s *Server) templateImporters(ctx context.Context, in *TemplatePath) (*reply[TemplateImporters], error) {
	importers, err := s.Templates.Importers(ctx, templateName(in.Name))
	return &reply[TemplateImporters]{TemplateImporters{len(importers), importers}}, err
}

func (s *Server) moveTag(ctx context.Context, in *moveTagInput) (*reply[Logged], error) {
	ref, body := in.Name, cmp.Or(in.Body, &MoveTag{})
	if body.Revision != 0 {
		ref = templates.Ref{Name: templateName(ref), Revision: body.Revision}.String()
	}
	return s.logChange(ctx, ref, func(author string) (templates.Entry, error) {
		return s.Templates.Tag(ctx, ref, in.Tag, templates.TagOptions{Author: author, Message: body.Message})
	})
}

func (s *Server) removeTag(ctx context.Context, in *removeTagInput) (*reply[Logged], error) {
	return s.logChange(ctx, in.Name, func(author string) (templates.Entry, error) {
		return s.Templates.Untag(ctx, templateName(in.Name), in.Tag, templates.TagOptions{Author: author})
	})
}

func (s *Server) retractTemplate(ctx context.Context, in *retractInput) (*reply[Logged], error) {
	if !strings.Contains(in.Name, ":") {
		return nil, invalid("name", "say which revision to retract, as in %s:3", in.Name)
	}
	return s.logChange(ctx, in.Name, func(author string) (templates.Entry, error) {
		return s.Templates.Retract(ctx, in.Name, templates.RetractOptions{Author: author, Reason: in.Body.Reason, Replacement: in.Body.Replacement})
	})
}

func (s *Server) logChange(ctx context.Context, ref string, change func(author string) (templates.Entry, error)) (*reply[Logged], error) {
	author, err := templateAuthor(ctx, ref)
	if err != nil {
		return nil, err
	}
	entry, err := change(author)
	if err != nil {
		return nil, err
	}
	return &reply[Logged]{Logged{entry, s.brokenImporters(ctx, templateName(ref))}}, nil
}
