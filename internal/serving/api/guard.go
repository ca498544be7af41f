package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/limits"
)

// guestRoutes is all that an invitation opens. A route that is not listed is
// closed to guests, who are anyone on the internet with a link.
var guestRoutes = []string{
	"GET /whoami", "GET /invitation", "GET /invitation/seat", "PUT /invitation/seat", "DELETE /invitation/seat",
	"POST /job", "GET /job", "GET /job/{id}", "DELETE /job/{id}",
	"GET /job/{id}/events", "GET /job/{id}/timeline", "GET /job/{id}/logs", "POST /job/{id}/activity",
	"GET /job/{id}/files", "GET /job/{id}/files/{stage}", "POST /job/{id}/sleep", "POST /job/{id}/wake",
}

// unlimitedRoutes are the changes that the guard does not count against the
// caller. Refusing to release, or to renew, would only do harm, and a new
// or declared request is counted against its owner instead.
var unlimitedRoutes = []string{"POST /job", "PUT /job/{id}", "DELETE /job/{id}", "POST /job/{id}/activity"}

// countedKey holds the owner against whose rate a call has been counted.
type countedKey struct{}

// guard returns the middleware that runs before each call of a route, and
// before its body is read. It refuses a call with [Server.fail].
func (s *Server) guard(route Route) gin.HandlerFunc {
	switch route.Access {
	case Public:
		return func(*gin.Context) {} // the handler checks whatever proof it takes
	case Environment:
		return s.guardEnvironment
	}
	name := route.Method + " " + route.Path
	forGuests := slices.Contains(guestRoutes, name)
	limited := route.Method != http.MethodGet && !slices.Contains(unlimitedRoutes, name)
	audited := route.Method != http.MethodGet && !slices.Contains(unauditedRoutes, name) || name == revealingRead
	return func(c *gin.Context) {
		caller, err := s.Auth.Authenticate(c.Request)
		if err == nil && !caller.Is(auth.Operator) {
			err = limits.From(c.Request.Context()).Open(limits.Subject(caller.Subject))
		}
		if err == nil {
			err = permit(caller, route.Access, forGuests)
		}
		if !forGuests || name == "POST /job" {
			caller.Seats = nil // A seat allows what a guest may do, and a new request is made as one person.
		}
		ctx := auth.With(c.Request.Context(), caller)
		if err == nil && limited && !caller.Is(auth.Operator) {
			ctx, err = s.count(ctx, caller.Subject)
		}
		if err != nil {
			s.fail(c, err)
			return
		}
		if audited && s.Audit != nil {
			s.nextAudited(ctx, c, route)
			return
		}
		c.Request = c.Request.WithContext(ctx)
	}
}

// count counts a call against the owner's rate, unless its context says that it has been.
func (s *Server) count(ctx context.Context, owner string) (context.Context, error) {
	if ctx.Value(countedKey{}) == owner {
		return ctx, nil
	}
	return context.WithValue(ctx, countedKey{}, owner), s.Limiter.Take(ctx, owner)
}

// whileAuthenticated returns a context for a stream, which ends with the refusal
// as its cause once the caller's token is refused, or allows less. An outage ends nothing.
func (s *Server) whileAuthenticated(ctx context.Context, r *http.Request) (context.Context, context.CancelFunc) {
	caller := auth.From(ctx)
	if caller.Subject == "" || caller.Unauthenticated {
		return context.WithCancel(ctx) // the guard took no token: an environment's stream ends with the environment
	}
	ctx, cancel := context.WithCancelCause(ctx)
	r = r.WithContext(ctx)
	var checking sync.WaitGroup
	checking.Go(func() {
		for ticks := time.Tick(s.heartbeat); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			now, err := s.Auth.Authenticate(r)
			if err == nil && now.Subject != caller.Subject { // only another of the browser's cookies is still good
				err = &auth.Refusal{Status: http.StatusUnauthorized, Message: "the token is refused: it has expired or was withdrawn"}
			}
			if err == nil && lostRights(caller, now) {
				err = &auth.Refusal{Status: http.StatusForbidden, Message: "the call was ended, because your roles or owner prefix have changed"}
			}
			if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
				cancel(refusal)
			}
		}
	})
	return ctx, func() { cancel(nil); checking.Wait() }
}

func lostRights(before, now auth.Principal) bool {
	return now.OwnerPrefix != before.OwnerPrefix || slices.ContainsFunc(before.Roles, func(role string) bool { return !now.Is(role) })
}

// refusalOf returns the refusal that ended a stream's context, or nil.
func refusalOf(ctx context.Context) error {
	if refusal, ok := errors.AsType[*auth.Refusal](context.Cause(ctx)); ok {
		return refusal
	}
	return nil
}

func permit(caller auth.Principal, access Access, forGuests bool) error {
	switch {
	case caller.Guest != nil && !forGuests:
		return problem(http.StatusForbidden, "an invitation lets you make, watch, wake and release one request, and nothing else")
	case access == AnyCaller, access == Author && caller.Is(auth.Author), caller.Is(auth.Operator):
		return nil
	}
	return problem(http.StatusForbidden, "this needs the role %s, which the token of %q does not have", access, caller.Subject)
}

// refusalProblem returns nil for an error that is not a refusal of access.
func refusalProblem(err error) *Problem {
	if errors.Is(err, auth.ErrIssuerAway) {
		return unavailable("the OIDC issuer cannot be reached, so the token cannot be checked; try again shortly")
	}
	refusal, ok := errors.AsType[*auth.Refusal](err)
	if !ok {
		return nil
	}
	p := problem(refusal.Status, "%s", refusal.Message)
	switch refusal.Status {
	case http.StatusUnauthorized:
		return p.withHeader("WWW-Authenticate", `Bearer realm="usher"`)
	case http.StatusTooManyRequests:
		return p.retryAfter(refusal.RetryAfter)
	}
	return p
}
