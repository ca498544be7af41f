package api

import (
	"context"
	"net/http"

	"github.com/usherq/usher/internal/auth"
)

func (s *Server) guestTemplateRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/invitation", Access: AnyCaller,
		ID: "get-own-invitation", Summary: "The template that the caller's invitation is for"}, s.guestTemplate)
}

// guestTemplate gives a guest, who may read no other template, what a form needs.
func (s *Server) guestTemplate(ctx context.Context, _ *struct{}) (*reply[Template], error) {
	guest := auth.From(ctx).Guest
	if guest == nil {
		return nil, problem(http.StatusNotFound, "you did not come by an invitation; /templates lists what you may ask for")
	}
	template, err := s.Templates.Resolve(ctx, guest.Template)
	if err != nil {
		return nil, err
	}
	view := ViewTemplate(template, nil)
	view.Imports = nil
	return &reply[Template]{view}, nil
}
