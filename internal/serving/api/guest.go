package api

import (
	"context"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func (s *Server) guestTemplateRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/invitation", Access: AnyCaller,
		ID: "get-own-invitation", Summary: "The template that the caller's invitation is for"}, s.guestTemplate)
}

// invited returns the caller's invitation.
func invited(ctx context.Context) (auth.Guest, error) {
	if guest := auth.From(ctx).Guest; guest != nil {
		return *guest, nil
	}
	return auth.Guest{}, problem(http.StatusNotFound, "you did not come by an invitation; /templates lists what you may ask for")
}

// guestTemplate gives a guest, who may read no other template, what a form needs.
func (s *Server) guestTemplate(ctx context.Context, _ *struct{}) (*reply[wire.Template], error) {
	guest, err := invited(ctx)
	if err != nil {
		return nil, err
	}
	template, err := s.Templates.Resolve(ctx, guest.Template)
	if err != nil {
		return nil, err
	}
	view := wire.ViewTemplate(template, nil)
	view.Imports = nil
	return &reply[wire.Template]{view}, nil
}

// allowedTemplate returns the template that the caller gets by asking for one.
// A guest gets the invitation's, at the revision or tag that it names.
func allowedTemplate(ctx context.Context, asked string) (string, error) {
	guest := auth.From(ctx).Guest
	if guest == nil {
		return asked, nil
	}
	if asked != templateName(guest.Template) && asked != guest.Template {
		return "", problem(http.StatusForbidden, "your invitation is for the template %q only", guest.Template)
	}
	return guest.Template, nil
}

// withInvitationEnd has a guest's request end with the invitation, after which they could not release it.
func withInvitationEnd(ctx context.Context) context.Context {
	if guest := auth.From(ctx).Guest; guest != nil {
		return backstage.WithInvitationEnd(ctx, guest.ExpiresAt)
	}
	return ctx
}

// clearSubmission is the last step before a request is stored. It counts the
// request against its owner's rate, and fits a guest's to the invitation.
func (s *Server) clearSubmission(ctx context.Context, submission *queue.Submission) error {
	if _, err := s.count(ctx, submission.Owner); err != nil {
		return err
	}
	caller := auth.From(ctx)
	if caller.Guest == nil {
		return nil
	}
	if !submission.NotBefore.IsZero() {
		return invalid("not_before", "a guest's request cannot be put off, since it ends with the invitation; leave it out")
	}
	// The queue ends it on time. Estimates of the wait go by the ttl.
	if left := max(time.Until(caller.Guest.ExpiresAt), 0).Truncate(time.Second) + time.Second; submission.TTL == 0 || submission.TTL > left {
		submission.TTL = left
	}
	submission.Name = caller.Guest.RequestName()
	return s.Invitations.TakeSeat(ctx, caller)
}
