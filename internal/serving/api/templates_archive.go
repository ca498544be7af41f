package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

type archiveInput struct {
	Name string `path:"name"`
	Body *wire.Archiving
}

func (s *Server) templateArchiveRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/archive", Access: Author,
		ID: "archive-template", Summary: "Hide a template, and refuse new requests for it"}, s.logInArchive(backstage.ActionArchive))
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/restore", Access: Author,
		ID: "restore-template", Summary: "Bring an archived template back"}, s.logInArchive(backstage.ActionRestore))
}

func (s *Server) archive() backstage.Archive[templates.Entry] {
	return backstage.ArchiveOf(s.Templates).(backstage.Archive[templates.Entry])
}

func (s *Server) logInArchive(action string) func(context.Context, *archiveInput) (*reply[wire.Logged], error) {
	return func(ctx context.Context, in *archiveInput) (*reply[wire.Logged], error) {
		if templateName(in.Name) != in.Name {
			return nil, invalid("name", "a template is archived whole, so name it as %q; one revision can be retracted", templateName(in.Name))
		}
		return s.logChange(ctx, in.Name, func(author string) (templates.Entry, error) {
			return s.archive().Log(ctx, in.Name, action, author, cmp.Or(in.Body, &wire.Archiving{}).Message)
		})
	}
}

// isArchived asks Redis only about a template that takes no requests.
func (s *Server) isArchived(ctx context.Context, summary templates.Summary) (bool, error) {
	if summary.Unavailable == "" {
		return false, nil
	}
	return s.archive().Has(ctx, summary.Name)
}
