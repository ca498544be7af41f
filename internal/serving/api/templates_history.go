package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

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
	Body *wire.MoveTag
}

type removeTagInput struct {
	TemplatePath
	Tag        string `path:"tag"`
	IfRevision int    `query:"if_revision" minimum:"0" doc:"Do nothing, and answer 412, if the tag points at another revision."`
}

type retractInput struct {
	TemplatePath
	Body wire.Retract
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

func (s *Server) templateLog(ctx context.Context, in *templateLogInput) (*reply[wire.TemplateLog], error) {
	entries, err := s.Templates.Log(ctx, templateName(in.Name), in.Limit)
	return &reply[wire.TemplateLog]{wire.TemplateLog{Items: entries}}, err
}

func (s *Server) templateRevisions(ctx context.Context, in *TemplatePath) (*reply[wire.TemplateRevisions], error) {
	revisions, err := s.Templates.Revisions(ctx, templateName(in.Name))
	return &reply[wire.TemplateRevisions]{wire.TemplateRevisions{Total: len(revisions), Items: revisions}}, err
}

func (s *Server) pullTemplate(ctx context.Context, in *TemplatePath) (*tagged[wire.Pulled], error) {
	if _, err := templateAuthor(ctx, in.Name); err != nil {
		return nil, err
	}
	summary, err := s.Templates.Summary(ctx, templateName(in.Name))
	if err != nil {
		return nil, err
	}
	source, revision, err := s.Templates.Pull(ctx, in.Name)
	return withETag(summary.Head, wire.Pulled{Name: source.Name, Revision: revision, Head: summary.Head, TemplateFiles: wire.FilesOf(source)}), err
}

func (s *Server) diffTemplate(ctx context.Context, in *templateDiffInput) (*reply[wire.TemplateDiff], error) {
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
	diff := wire.TemplateDiff{From: label(fromRevision), To: label(toRevision)}
	diff.Diff = templates.Diff(diff.From, from, diff.To, to)
	return &reply[wire.TemplateDiff]{diff}, err
}

func (s *Server) mergedTemplate(ctx context.Context, in *TemplatePath) (*reply[wire.MergedTemplate], error) {
	if _, err := templateAuthor(ctx, in.Name); err != nil {
		return nil, err
	}
	template, err := s.inspectWhole(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	return &reply[wire.MergedTemplate]{wire.MergedTemplate{Pins: strings.Fields(template.Pins), Blocks: template.Merged()}}, nil
}

func (s *Server) templateImporters(ctx context.Context, in *TemplatePath) (*reply[wire.TemplateImporters], error) {
	importers, err := s.Templates.Importers(ctx, templateName(in.Name))
	return &reply[wire.TemplateImporters]{wire.TemplateImporters{Total: len(importers), Items: importers}}, err
}

func (s *Server) moveTag(ctx context.Context, in *moveTagInput) (*reply[wire.Logged], error) {
	ref, body := in.Name, cmp.Or(in.Body, &wire.MoveTag{})
	if body.Revision != 0 {
		ref = templates.Ref{Name: templateName(ref), Revision: body.Revision}.String()
	}
	return s.logChange(ctx, ref, func(author string) (templates.Entry, error) {
		return s.Templates.Tag(ctx, ref, in.Tag, templates.TagOptions{Author: author, Message: body.Message})
	})
}

func (s *Server) removeTag(ctx context.Context, in *removeTagInput) (*reply[wire.Logged], error) {
	return s.logChange(ctx, in.Name, func(author string) (templates.Entry, error) {
		return s.Templates.Untag(backstage.WithSeenTag(ctx, in.IfRevision), templateName(in.Name), in.Tag, templates.TagOptions{Author: author})
	})
}

func (s *Server) retractTemplate(ctx context.Context, in *retractInput) (*reply[wire.Logged], error) {
	if !strings.Contains(in.Name, ":") {
		return nil, invalid("name", "say which revision to retract, as in %s:3", in.Name)
	}
	return s.logChange(ctx, in.Name, func(author string) (templates.Entry, error) {
		return s.Templates.Retract(ctx, in.Name, templates.RetractOptions{Author: author, Reason: in.Body.Reason, Replacement: in.Body.Replacement})
	})
}

func (s *Server) logChange(ctx context.Context, ref string, change func(author string) (templates.Entry, error)) (*reply[wire.Logged], error) {
	author, err := templateAuthor(ctx, ref)
	if err != nil {
		return nil, err
	}
	entry, err := change(author)
	if err != nil {
		return nil, err
	}
	_, warnings := s.followPeriodic(ctx, templateName(ref))
	warnings = append(warnings, s.brokenImporters(ctx, templateName(ref))...)
	return &reply[wire.Logged]{wire.Logged{Entry: entry, Warnings: warnings}}, nil
}
