package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

type invitationInput struct {
	ID string `path:"id"`
}

func (s *Server) invitationRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/invitations", Access: Operator, Status: http.StatusCreated,
		ID: "create-invitation", Summary: "Make a link that needs no sign-in"}, s.createInvitation)
	handle(s, Route{Method: http.MethodGet, Path: "/invitations", Access: Operator,
		ID: "list-invitations", Summary: "The invitations in force"}, s.listInvitations)
	handle(s, Route{Method: http.MethodDelete, Path: "/invitations/{id}", Access: Operator,
		ID: "revoke-invitation", Summary: "Withdraw an invitation and release its guests' requests"}, s.revokeInvitation)
	s.handleRaw(Route{Method: http.MethodGet, Path: "/invite/{code}", Access: Public,
		Summary: "The link of an invitation, or of one seat"}, s.openInvitation)
}

func (s *Server) createInvitation(ctx context.Context, in *struct{ Body wire.NewInvitation }) (*reply[wire.InvitationLink], error) {
	if !s.Auth.On() {
		return nil, problem(http.StatusConflict, "this server has no authentication, so every guest would be an operator; "+
			"start it with --jwt-secret, --oidc-issuer or --require-token")
	}
	lifetime, err := parsePositive("ttl", in.Body.TTL)
	if err != nil {
		return nil, err
	}
	if _, err := s.resolve(ctx, in.Body.Template); err != nil {
		return nil, err
	}
	var list wire.ClassList
	for i, student := range in.Body.Names {
		if err := list.Add(student); err != nil {
			return nil, invalid(fmt.Sprintf("names[%d]", i), "%v", err)
		}
	}
	made, err := s.Invitations.Create(ctx, auth.Invite{
		Template: in.Body.Template, Seats: in.Body.Seats, By: auth.From(ctx).Subject, Lifetime: lifetime,
		Class: in.Body.Class, Students: list.Students,
	})
	if err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("template=%q seats=%d ttl=%s", made.Template, made.Seats, lifetime)
	if made.Class != "" {
		detail += " class=" + made.Class
	}
	s.changed(ctx, "/invitations/"+made.ID, detail)
	return &reply[wire.InvitationLink]{made}, nil
}

func (s *Server) listInvitations(ctx context.Context, _ *struct{}) (*reply[wire.Invitations], error) {
	list, err := s.Invitations.List(ctx)
	return &reply[wire.Invitations]{wire.Invitations{Total: len(list), Items: list}}, err
}

func (s *Server) revokeInvitation(ctx context.Context, in *invitationInput) (*reply[wire.Revocation], error) {
	guests, err := s.Invitations.Revoke(ctx, in.ID)
	if err != nil {
		return nil, err
	}
	s.changed(ctx, "/invitations/"+in.ID, "")
	var done wire.Revocation
	for _, guest := range guests {
		request, err := s.requestOf(ctx, auth.Guest{Invitation: in.ID, Owner: guest})
		if errors.Is(err, queue.ErrNotFound) || err == nil && request.Ending() {
			continue
		}
		if err == nil {
			_, err = s.Queue.Release(ctx, request.ID, queue.ReleaseOptions{Reason: "its invitation was withdrawn", Force: true})
		}
		if err != nil {
			return nil, err
		}
		done.Released++
	}
	return &reply[wire.Revocation]{done}, nil
}

// openInvitation sends a browser on to the console, which takes the code out of
// its address bar. A program that asks for JSON gets the token instead.
func (s *Server) openInvitation(c *gin.Context) {
	c.Header("Cache-Control", "no-store")
	c.Header("Referrer-Policy", "no-referrer")
	visit, err := s.Invitations.Open(c.Request.Context(), c.Param("code"), auth.HeldBy(c.Request))
	if err == nil {
		setCookies(c, visit.Cookies(c.Request))
	}
	accept := c.GetHeader("Accept")
	switch refusal, refused := errors.AsType[*auth.Refusal](err); {
	case refused && strings.Contains(accept, "text/html"):
		c.String(refusal.Status, "Sorry, %s.\n", refusal.Message)
	case err != nil:
		s.fail(c, err)
	case strings.Contains(accept, jsonType):
		c.JSON(http.StatusOK, wire.Token{Token: visit.Token, Subject: visit.Guest.Subject, ExpiresAt: visit.Invitation.ExpiresAt})
	default:
		c.Redirect(http.StatusSeeOther, "/ui/invitations/"+visit.Invitation.ID)
	}
}
