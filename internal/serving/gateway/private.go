package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/queue"
)

const (
	// trustTime is how long credentials that were let in are not checked again.
	trustTime = 5 * time.Second
	// trustInOutage is how long they stay good while they cannot be checked.
	trustInOutage = 15 * time.Minute
	checkTimeout  = 3 * time.Second
	mostTrusted   = 1 << 14
)

var (
	errNoToken = &auth.Refusal{Status: http.StatusUnauthorized,
		Message: "this address is private: open it in a browser, or send Usher's token as Authorization: Bearer TOKEN"}
	errForeign = &auth.Refusal{Status: http.StatusForbidden,
		Message: "this address is private, and takes no call from another site's web page"}
	errNotShared = &auth.Refusal{Status: http.StatusForbidden,
		Message: "this address is private, and its request is neither yours nor shared with you"}
	errCannotCheck = &auth.Refusal{Status: http.StatusServiceUnavailable,
		Message: "this address is private, and Usher cannot check who you are just now; try again shortly"}
)

// admission is a check that credentials have passed.
type admission struct {
	// ownBearer says that the token in Authorization is Usher's.
	ownBearer     bool
	passed, tried time.Time
}

// guard reports whether a call may go on to a private route. If not, it has answered it.
func (g *Gateway) guard(ctx context.Context, c *client, r *route, request *request, shown credentials) bool {
	if request.count("Authorization") > 1 {
		refuseRequest(c, request, malformed("there is more than one Authorization"))
		return false
	}
	admitted, refusal := g.admit(ctx, r, shown)
	switch {
	case refusal == nil:
		if admitted.ownBearer {
			request.remove("Authorization")
		}
		return true
	case refusal != errCannotCheck && request.navigates() && shown.own == "" && shown.bearer == "":
		g.sendToSignIn(c, r, request, shown)
	case refusal.Status == http.StatusUnauthorized:
		respond(c, request, refusal.Status, http.Header{"Www-Authenticate": {`Bearer realm="usher"`}}, sentence(refusal.Message))
	default:
		refuse(c, request, refusal.Status, sentence(refusal.Message))
	}
	return false
}

// withholdBearer keeps Usher's token from a route that was once private, to which programs may go on sending it.
// It reports whether the call may go on. If not, it has answered it.
func (g *Gateway) withholdBearer(ctx context.Context, c *client, request *request, bearer string) bool {
	if !g.options.Auth.On() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := g.options.Auth.Verify(ctx, bearer)
	if _, refused := errors.AsType[*auth.Refusal](err); err != nil && !refused {
		refuse(c, request, http.StatusServiceUnavailable, notAnswered)
		return false
	}
	if err == nil {
		request.remove("Authorization")
	}
	return true
}

// admit remembers only those whom it has let in, so nobody stays refused for an old reason.
func (g *Gateway) admit(ctx context.Context, r *route, shown credentials) (admission, *auth.Refusal) {
	if !g.options.Auth.On() {
		if shown.foreign {
			return admission{}, errForeign
		}
		return admission{}, nil // as in the API, everyone is an operator
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q", r.name, shown.own, shown.bearer, shown.passes))
	last, known := g.trusted.Get(key)
	if known && time.Since(last.tried) < g.trust {
		return last, nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	now := time.Now()
	ownBearer, err := g.check(ctx, r, shown)
	refusal, refused := errors.AsType[*auth.Refusal](err)
	switch {
	case err == nil:
		last = admission{ownBearer: ownBearer, passed: now, tried: now}
	case !refused && known && time.Since(last.passed) < trustInOutage:
		last.tried = time.Now()
	default:
		g.trusted.Remove(key)
		return admission{}, cmp.Or(refusal, errCannotCheck)
	}
	g.trusted.Add(key, last)
	return last, nil
}

func (g *Gateway) check(ctx context.Context, r *route, shown credentials) (ownBearer bool, _ error) {
	callers, ownBearer, err := g.identify(ctx, r.name, shown)
	if err != nil {
		return false, err
	}
	request, err := g.requestOf(ctx, r)
	if err == nil && !slices.ContainsFunc(callers, func(caller auth.Principal) bool { return mayEnter(caller, request) }) {
		err = errNotShared
	}
	return ownBearer, err
}

// identify returns everyone whom the credentials prove, or else a refusal. A bearer
// token that Usher does not accept is taken to be the application's.
func (g *Gateway) identify(ctx context.Context, name string, shown credentials) (callers []auth.Principal, ownBearer bool, _ error) {
	var first *auth.Refusal
	tokens := []string{shown.bearer, shown.own}
	for _, pass := range shown.passes {
		token, err := g.options.Passes.Token(ctx, pass, name)
		if _, refused := errors.AsType[*auth.Refusal](err); err != nil && !refused {
			return nil, false, err
		}
		tokens = append(tokens, token)
	}
	for i, token := range tokens {
		if token == "" {
			continue
		}
		caller, err := g.options.Auth.Verify(ctx, token)
		if refusal, refused := errors.AsType[*auth.Refusal](err); refused {
			first = refusal
			continue
		}
		if err != nil {
			return nil, false, err
		}
		callers, ownBearer = append(callers, caller), ownBearer || i == 0
	}
	switch {
	case callers != nil:
		return callers, ownBearer, nil
	case shown.foreign:
		return nil, false, errForeign
	}
	return nil, false, cmp.Or(first, errNoToken)
}

// requestOf returns nil for a route that is nobody's, as in a pool.
func (g *Gateway) requestOf(ctx context.Context, r *route) (*queue.Request, error) {
	request, err := g.options.Requests.Of(ctx, r.environment)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, nil
	}
	return request, err
}

func mayEnter(caller auth.Principal, request *queue.Request) bool {
	if request == nil {
		return caller.Is(auth.Operator)
	}
	return caller.CanActFor(request.Owner) || kinds.MayUse(caller.Subject, *request)
}

// whileAdmitted resets a client's connection if its call, such as a websocket, outlasts its credentials.
func (g *Gateway) whileAdmitted(ctx context.Context, c *client, r *route, shown credentials) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(g.trust, func() {
		for ticks := time.Tick(g.trust); ctx.Err() == nil; {
			// The end of this call must not read as an outage, for others who share its credentials.
			if _, refusal := g.admit(context.WithoutCancel(ctx), r, shown); refusal != nil && ctx.Err() == nil {
				reset(c.Conn)
				return
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	})
	return func() { timer.Stop(); cancel() }
}
