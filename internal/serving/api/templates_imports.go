package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/templates"
)

// importRules keeps the caller's drafts from importing what the caller may not read.
func (s *Server) importRules(ctx context.Context) backstage.ImportRules {
	caller := auth.From(ctx)
	return backstage.ImportRules{Allow: func(name string) error {
		if s.Imports.Allows(caller, name) {
			return nil
		}
		return problem(http.StatusForbidden, "%q is imported, directly or not, and %q may import only %s; an operator opens others with --importable",
			name, caller.Subject, strings.Join(append(append([]string{}, caller.Templates...), s.Imports.Open...), ", "))
	}}
}

func (s *Server) withImportRules(ctx context.Context) context.Context {
	return backstage.WithImportRules(ctx, s.importRules(ctx))
}

// inspectWhole loads a stored template for a caller who will be shown what its imports add.
func (s *Server) inspectWhole(ctx context.Context, ref string) (*templates.Template, error) {
	template, err := s.Templates.Inspect(ctx, ref)
	if err != nil {
		return nil, err
	}
	allow := s.importRules(ctx).Allow
	for pin := range strings.FieldsSeq(template.Pins) {
		if err := allow(templateName(pin)); err != nil {
			return nil, err
		}
	}
	return template, nil
}
