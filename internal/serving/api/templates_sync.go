package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

const maxSyncBody = 16 << 20

type syncInput struct {
	DryRun bool `query:"dry_run" doc:"Store nothing, and answer with what would be done."`
	Body   wire.Sync
}

// syncStep is one template's part in a sync.
type syncStep struct {
	wire.SyncedTemplate
	source, latest templates.Source
	head           int
	// pins is how many revisions it is made of. That is more than for any of its imports.
	pins int
}

func (step *syncStep) pushes() bool {
	return step.Action == wire.SyncCreate || step.Action == wire.SyncPush
}

func (s *Server) templateSyncRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/templates", Access: Author, MaxBody: maxSyncBody,
		ID: "sync-templates", Summary: "Check several templates together, push those that have changed, and tag them"}, s.syncTemplates)
}

func (s *Server) syncTemplates(ctx context.Context, in *syncInput) (*reply[wire.Synced], error) {
	if err := checkSync(ctx, &in.Body); err != nil {
		return nil, err
	}
	steps, warnings, err := s.planSync(ctx, &in.Body)
	if err != nil {
		return nil, err
	}
	synced := wire.Synced{Warnings: warnings}
	for _, step := range steps {
		if in.DryRun && step.Action == wire.SyncPush {
			step.Diff = templates.Diff(step.Name+":"+templates.Latest, step.latest, fmt.Sprintf("%s:%d", step.Name, step.Revision), step.source)
		}
		synced.Items = append(synced.Items, step.SyncedTemplate)
	}
	if !in.DryRun {
		warnings, err = s.applySync(ctx, steps, in.Body.Message)
		synced.Warnings = append(synced.Warnings, warnings...)
	}
	return &reply[wire.Synced]{synced}, err
}

func checkSync(ctx context.Context, body *wire.Sync) error {
	if len(body.Templates) == 0 {
		return invalid("templates", "give at least one template")
	}
	body.Tags = slices.Compact(slices.Sorted(slices.Values(body.Tags)))
	for _, tag := range body.Tags {
		if ref, err := templates.ParseRef("any:" + tag); err != nil || ref.Tag == "" || tag == templates.Latest {
			return invalid("tags", "%.130q cannot be set: a tag has up to 128 ASCII letters, digits, '_', '.' and '-', does not start with a digit, and is not latest", tag)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(body.Templates)) {
		if _, err := templateAuthor(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// planSync checks every template as it will be once all are pushed and tagged, and names all that are broken.
func (s *Server) planSync(ctx context.Context, body *wire.Sync) (steps []*syncStep, warnings []string, _ error) {
	var broken []wire.Cause
	note := func(name string, err error) error {
		p := problemFor(err)
		if p.Status != http.StatusUnprocessableEntity {
			return err
		}
		for line := range strings.Lines(p.Detail) {
			broken = append(broken, wire.Cause{Field: "templates." + name, Message: strings.TrimSpace(line)})
		}
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(body.Templates)) {
		step, err := s.compareWithStored(ctx, body.Templates[name].Source(name), body.Tags)
		if err == nil {
			steps = append(steps, step)
		} else if err = note(name, err); err != nil {
			return nil, nil, err
		}
	}
	rules := s.importRules(ctx)
	rules.Planned = plannedBy(steps, body.Tags)
	for _, step := range steps {
		found, err := s.checkStep(backstage.WithImportRules(ctx, rules), step)
		if err != nil {
			if err = note(step.Name, err); err != nil {
				return nil, nil, err
			}
		}
		for _, warning := range found {
			warnings = append(warnings, step.Name+": "+warning)
		}
	}
	if len(broken) > 0 {
		p := caused(http.StatusUnprocessableEntity, broken...)
		p.Detail += "\nNothing was pushed or tagged."
		return nil, nil, p
	}
	slices.SortStableFunc(steps, func(a, b *syncStep) int { return cmp.Compare(a.pins, b.pins) })
	return steps, warnings, nil
}

// plannedBy gives the revisions that the steps will make or tag.
func plannedBy(steps []*syncStep, tags []string) func(string, int, string) (map[string][]byte, int) {
	return func(name string, revision int, tag string) (map[string][]byte, int) {
		for _, step := range steps {
			named := revision == step.Revision || tag == templates.Latest || slices.Contains(tags, tag)
			if step.Name == name && step.Action != wire.SyncSkip && named {
				return step.source.Files, step.Revision
			}
		}
		return nil, 0
	}
}

// checkStep also checks a template that has not changed, since its imports may have.
func (s *Server) checkStep(ctx context.Context, step *syncStep) (warnings []string, _ error) {
	if step.Action == wire.SyncSkip {
		return nil, nil
	}
	template, err := s.Templates.Draft(ctx, step.source)
	if err != nil {
		return nil, err
	}
	step.pins = len(strings.Fields(template.Pins))
	return s.Planner.Check(ctx, template)
}

func (s *Server) compareWithStored(ctx context.Context, source templates.Source, tags []string) (*syncStep, error) {
	step := &syncStep{source: source, SyncedTemplate: wire.SyncedTemplate{Name: source.Name, Action: wire.SyncCreate, Revision: 1, Tags: tags}}
	summary, err := s.Templates.Summary(ctx, source.Name)
	if errors.Is(err, templates.ErrNotFound) && !errors.Is(err, templates.ErrInvalid) {
		return step, nil
	}
	if err != nil {
		return nil, err
	}
	archived, err := s.isArchived(ctx, summary)
	if archived || err != nil {
		step.Action, step.Revision, step.Tags = wire.SyncSkip, summary.Revision, nil
		return step, err
	}
	if err := s.refuseRetracted(ctx, source, summary.Head); err != nil {
		return nil, err
	}
	step.head, step.Action, step.Revision = summary.Head, wire.SyncPush, summary.Head+1
	step.latest, _, err = s.Templates.Pull(ctx, templates.Ref{Name: source.Name, Revision: summary.Revision}.String())
	if maps.EqualFunc(source.Files, step.latest.Files, bytes.Equal) {
		step.Action, step.Revision = wire.SyncKeep, summary.Revision
		step.Tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return summary.Tags[tag] == step.Revision })
	}
	return step, err
}

// refuseRetracted keeps the next run of CI from bringing back what somebody has just retracted.
func (s *Server) refuseRetracted(ctx context.Context, source templates.Source, head int) error {
	pin := templates.Ref{Name: source.Name, Revision: head}.String()
	revision, err := s.Templates.Revision(ctx, pin)
	if err != nil || revision.Retracted == "" {
		return err
	}
	retracted, _, err := s.Templates.Pull(ctx, pin)
	if err == nil && maps.EqualFunc(source.Files, retracted.Files, bytes.Equal) {
		return problem(http.StatusUnprocessableEntity, "these are the files of %s, which was retracted (%s); mend or revert them", pin, revision.Retracted)
	}
	return err
}

// applySync stops at a push that somebody else has got ahead of. A repeat does the rest.
func (s *Server) applySync(ctx context.Context, steps []*syncStep, message string) (warnings []string, _ error) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(step *syncStep) bool { return !step.pushes() && len(step.Tags) == 0 })
	if len(steps) == 0 {
		s.changed(ctx, "/templates", "nothing had changed") // and not the body, which is their files
	}
	var done []string
	for _, step := range steps {
		if err := s.applyStep(s.withImportRules(ctx), step, message); err != nil {
			p := s.explain("sync-templates", err)
			p.Detail = fmt.Sprintf("the sync stopped at %q, with %d of %d templates done; run it again for the rest: %s", step.Name, len(done), len(steps), p.Detail)
			return nil, p
		}
		done = append(done, step.Name)
		s.changed(ctx, "/templates/"+step.Name, fmt.Sprintf("action=%s revision=%d tags=%s", step.Action, step.Revision, strings.Join(step.Tags, ",")))
	}
	for _, name := range done {
		_, periodic := s.followPeriodic(ctx, name)
		warnings = slices.Concat(warnings, periodic, s.brokenImporters(ctx, name))
	}
	return warnings, nil
}

func (s *Server) applyStep(ctx context.Context, step *syncStep, message string) (err error) {
	author := auth.From(ctx).Subject
	if step.pushes() {
		_, err = s.Templates.Push(ctx, step.source, templates.PushOptions{Author: author, Message: message, IfMatch: &step.head})
	}
	pin := templates.Ref{Name: step.Name, Revision: step.Revision}.String()
	for i := 0; i < len(step.Tags) && err == nil; i++ {
		_, err = s.Templates.Tag(ctx, pin, step.Tags[i], templates.TagOptions{Author: author, Message: message})
	}
	return err
}
