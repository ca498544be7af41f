package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// maxTemplateBody leaves room for JSON's escapes, so that the limit that an
// author meets is the template's own.
const maxTemplateBody = 4 * templates.MaxSize

// RevisionGuard is the header that keeps one author from overwriting another.
type RevisionGuard struct {
	IfMatch string `header:"If-Match" doc:"The revision that must still be the highest; 0 if there must be none."`
}

type pushInput struct {
	TemplatePath
	RevisionGuard
	Body wire.Push
}

type rollbackInput struct {
	TemplatePath
	RevisionGuard
	Body *wire.Rollback
}

type checkTemplateInput struct {
	TemplatePath
	Body wire.TemplateFiles
}

type renderInput struct {
	TemplatePath
	Body wire.RenderTemplate
}

func (s *Server) templatePushRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}", Access: Author, Status: http.StatusCreated,
		MaxBody: maxTemplateBody, ID: "push-template", Summary: "Store a new revision"}, s.pushTemplate)
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/rollback", Access: Author, Status: http.StatusCreated,
		ID: "roll-back-template", Summary: "Store an earlier revision again as a new one"}, s.rollBackTemplate)
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/check", Access: Author,
		MaxBody: maxTemplateBody, ID: "check-template", Summary: "Check files as a push would, and store nothing"}, s.checkTemplate)
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/render", Access: Author,
		MaxBody: maxTemplateBody, ID: "render-template", Summary: "The Nomad job as it stands after each stage"}, s.renderTemplate)
}

// templateAuthor returns who is calling, if they may change the template and
// read its source.
func templateAuthor(ctx context.Context, ref string) (string, error) {
	caller := auth.From(ctx)
	if name := templateName(ref); !caller.CanAuthor(name) {
		return "", problem(http.StatusForbidden, "the token of %q is for the templates %s, not %q",
			caller.Subject, strings.Join(caller.Templates, ", "), name)
	}
	return caller.Subject, nil
}

func (s *Server) pushTemplate(ctx context.Context, in *pushInput) (*tagged[wire.Pushed], error) {
	return s.addRevision(ctx, in.Name, in.IfMatch, in.Body.Message, func(options templates.PushOptions) (templates.Revision, error) {
		return s.Templates.Push(s.withImportRules(ctx), in.Body.Source(in.Name), options)
	})
}

func (s *Server) rollBackTemplate(ctx context.Context, in *rollbackInput) (*tagged[wire.Pushed], error) {
	if !strings.Contains(in.Name, ":") {
		return nil, invalid("name", "say which revision to go back to, as in %s:3", in.Name)
	}
	message := cmp.Or(in.Body, &wire.Rollback{}).Message
	return s.addRevision(ctx, in.Name, in.IfMatch, message, func(options templates.PushOptions) (templates.Revision, error) {
		return s.Templates.Rollback(s.withImportRules(ctx), in.Name, options)
	})
}

func (s *Server) addRevision(ctx context.Context, ref, ifMatch, message string,
	store func(templates.PushOptions) (templates.Revision, error),
) (*tagged[wire.Pushed], error) {
	author, err := templateAuthor(ctx, ref)
	if err != nil {
		return nil, err
	}
	var pushed wire.Pushed
	options := templates.PushOptions{Author: author, Message: message}
	if options.IfMatch, err = s.expectedRevision(ctx, ref, ifMatch); err != nil {
		return nil, err
	}
	options.Check = func(ctx context.Context, template *templates.Template) (err error) {
		pushed.Warnings, err = s.Planner.Check(ctx, template)
		return err
	}
	if pushed.Revision, err = store(options); err != nil {
		return nil, err
	}
	own, warnings := s.followPeriodic(ctx, pushed.Name)
	pushed.Schedule, pushed.Warnings = own, slices.Concat(pushed.Warnings, warnings, s.brokenImporters(ctx, pushed.Name))
	return withETag(pushed.Revision.Revision, pushed), nil
}

// expectedRevision reads If-Match, with or without the quotes of an ETag.
func (s *Server) expectedRevision(ctx context.Context, ref, ifMatch string) (*int, error) {
	switch ifMatch {
	case "":
		return nil, nil
	case "*":
		_, err := s.Templates.Summary(ctx, templateName(ref))
		if errors.Is(err, templates.ErrNotFound) {
			return nil, problem(http.StatusPreconditionFailed, "%v", err)
		}
		return nil, err
	}
	revision, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(ifMatch, "W/"), `"`))
	if err != nil || revision < 0 {
		return nil, invalid("If-Match", `give the revision that you started from, such as "3"`)
	}
	return &revision, nil
}

// brokenImporters warns of the templates that a change has left unusable. The
// change is made, so an error here must not hide that.
func (s *Server) brokenImporters(ctx context.Context, name string) []string {
	importers, err := s.Templates.Importers(ctx, name)
	if err != nil {
		return []string{fmt.Sprintf("the templates that import %q could not be checked; see usher template importers %[1]s", name)}
	}
	var warnings []string
	for _, importer := range importers {
		if importer.Broken != "" {
			warnings = append(warnings, fmt.Sprintf("requests for %s:%d, which imports %s, are now refused: %s",
				importer.Name, importer.Revision, importer.Import, importer.Broken))
		}
	}
	return warnings
}

func (s *Server) checkTemplate(ctx context.Context, in *checkTemplateInput) (*reply[wire.Template], error) {
	template, err := s.draftOrStored(ctx, in.Name, in.Body)
	if err != nil {
		return nil, err
	}
	warnings, err := s.Planner.Check(ctx, template)
	return &reply[wire.Template]{wire.ViewTemplate(template, warnings)}, err
}

func (s *Server) draftOrStored(ctx context.Context, ref string, files wire.TemplateFiles) (*templates.Template, error) {
	if _, err := templateAuthor(ctx, ref); err != nil {
		return nil, err
	}
	if len(files.Files)+len(files.Base64) == 0 {
		return s.inspectWhole(ctx, ref)
	}
	return s.Templates.Draft(s.withImportRules(ctx), files.Source(ref))
}

func (s *Server) renderTemplate(ctx context.Context, in *renderInput) (*reply[wire.Rendering], error) {
	template, err := s.draftOrStored(ctx, in.Name, in.Body.TemplateFiles)
	if err != nil {
		return nil, err
	}
	var inputs map[string]json.RawMessage
	if err := json.Unmarshal(template.SampleInputs(), &inputs); err != nil {
		return nil, fmt.Errorf("read the sample inputs: %w", err)
	}
	maps.Copy(inputs, in.Body.Inputs)
	bound, err := template.Bind(inputs)
	if err != nil {
		return nil, err
	}
	rendered, err := s.Planner.Render(ctx, template, bound)
	return &reply[wire.Rendering]{wire.Rendering{Stages: rendered}}, err
}
