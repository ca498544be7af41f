package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/wire"
)

// maxCookie is what every browser keeps, less room for the cookie's attributes.
const maxCookie = 3900

type rotation struct {
	Revoke bool `query:"revoke" doc:"Replace all the keys, ending every token that they signed."`
}

func (s *Server) tokenRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/whoami", Access: AnyCaller,
		ID: "get-caller", Summary: "Who the caller is and what they may do"}, s.whoami)
	handle(s, Route{Method: http.MethodPost, Path: "/tokens", Access: Operator, Status: http.StatusCreated,
		ID: "issue-token", Summary: "Issue a token"}, s.issueToken)
	handle(s, Route{Method: http.MethodPost, Path: "/tokens/rotate", Access: Operator,
		ID: "rotate-keys", Summary: "Turn the ring of signing keys"}, s.rotateKeys)
	handle(s, Route{Method: http.MethodDelete, Path: "/account-names/{name}", Access: Operator,
		ID: "unbind-name", Summary: "Free an owner's name from the OIDC account that has it"}, s.unbindName)
	s.handleRaw(Route{Method: http.MethodPost, Path: "/session", Access: AnyCaller,
		Summary: "Keep the bearer token in a browser's cookie"}, s.startSession)
	s.handleRaw(Route{Method: http.MethodDelete, Path: "/session", Access: Public,
		Summary: "Remove that cookie"}, s.endSession)
}

func (s *Server) whoami(ctx context.Context, _ *struct{}) (*reply[auth.Principal], error) {
	caller := auth.From(ctx)
	caller.MaxPriority = caller.PriorityCeiling()
	return &reply[auth.Principal]{caller}, nil
}

func (s *Server) issueToken(ctx context.Context, in *struct{ Body wire.NewToken }) (*reply[wire.Token], error) {
	if !s.Auth.On() {
		// It would be honoured later, once authentication is turned on.
		return nil, problem(http.StatusConflict, "this server has no authentication, so it issues no tokens; "+
			"start it with --jwt-secret, --oidc-issuer or --require-token")
	}
	body := in.Body
	lifetime, err := parsePositive("ttl", body.TTL)
	if err != nil {
		return nil, err
	}
	grant := auth.Grant{Lifetime: lifetime, Principal: auth.Principal{
		Subject: body.Subject, Roles: body.Roles, Groups: body.Groups,
		OwnerPrefix: body.OwnerPrefix, Templates: body.Templates, MaxPriority: body.MaxPriority,
	}}
	if err := grant.Check(); err != nil {
		return nil, problem(http.StatusUnprocessableEntity, "%v", err)
	}
	token, err := grant.SignWithRing(ctx, s.Ring)
	if err != nil {
		return nil, err
	}
	// The log cuts a long entry short, so the roles come first and once each, and the subject is bounded.
	roles := slices.Compact(slices.Sorted(slices.Values(body.Roles)))
	s.changed(ctx, "/tokens", fmt.Sprintf("roles=%q subject=%.255q ttl=%s max_priority=%d owner_prefix=%.255q groups=%q templates=%q",
		roles, body.Subject, lifetime, body.MaxPriority, body.OwnerPrefix, body.Groups, body.Templates))
	return &reply[wire.Token]{wire.Token{Token: token, Subject: body.Subject, ExpiresAt: grant.Expires()}}, nil
}

func (s *Server) rotateKeys(ctx context.Context, in *rotation) (*reply[keyring.Positions], error) {
	turn := s.Ring.Rotate
	if in.Revoke {
		turn = s.Ring.Revoke
	}
	positions, err := turn(ctx)
	return &reply[keyring.Positions]{positions}, err
}

type accountName struct {
	Name string `path:"name" maxLength:"255"`
}

func (s *Server) unbindName(ctx context.Context, in *accountName) (*struct{}, error) {
	return nil, s.Auth.Unbind(ctx, in.Name)
}

// startSession takes the token from the header only. No foreign page can set
// that, so none can sign a browser in as someone else.
func (s *Server) startSession(c *gin.Context) {
	token, given := auth.Bearer(c.Request)
	switch {
	case !s.Auth.On():
		c.Status(http.StatusNoContent)
	case !given:
		s.fail(c, problem(http.StatusBadRequest, "send the token to keep as Authorization: Bearer TOKEN"))
	case len(token) > maxCookie:
		s.fail(c, problem(http.StatusUnprocessableEntity, "the token has %d bytes, and a cookie holds %d; use one with fewer claims", len(token), maxCookie))
	default:
		http.SetCookie(c.Writer, auth.Session(c.Request, token, time.Time{}))
		c.Status(http.StatusNoContent)
	}
}

func (s *Server) endSession(c *gin.Context) {
	if err := auth.CheckOrigin(c.Request); err != nil {
		s.fail(c, err)
		return
	}
	http.SetCookie(c.Writer, auth.EndSession(c.Request))
	if err := s.Auth.SignOut(c.Request.Context(), auth.SessionToken(c.Request)); err != nil {
		s.fail(c, unavailable("this browser is signed out, but Redis is away, so its session could not be ended; close the browser"))
		return
	}
	s.endPasses(c, auth.SessionToken(c.Request))
}

// endPasses is the rest of signing out: it ends what the tokens opened at private routes.
func (s *Server) endPasses(c *gin.Context, tokens ...string) {
	if err := s.Passes.End(c.Request.Context(), tokens...); err != nil {
		s.fail(c, unavailable("you are signed out here, but Redis is away, so private routes that you opened stay open until you close the browser"))
		return
	}
	c.Status(http.StatusNoContent)
}
