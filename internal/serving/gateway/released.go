package gateway

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/stages"
)

const (
	// Of so many routes that are gone, and for so long, it is known whose they were.
	mostReleased = 20_000
	releasedTime = 7 * 24 * time.Hour
)

var errUnknownRoute = &auth.Refusal{Status: http.StatusNotFound, Message: "no request has that address, or has had it lately"}

// refuseMissing answers for a name that has no route. Of the request that had it, it tells nothing.
func (g *Gateway) refuseMissing(ctx context.Context, c *client, name string, request *request) {
	var was *stages.Request
	if name != "" {
		was, _ = g.store.released(ctx, name) // the plain answer is true as well
	}
	switch {
	case was == nil:
		refuse(c, request, http.StatusNotFound, noSuchRoute)
	case !request.navigates():
		refuse(c, request, http.StatusNotFound, routeReleased)
	default:
		p := page{Title: "This environment has been released", Text: "Nothing runs at this address any more.", Link: g.consolePage(name)}
		// Only a browser that has been at a private route is known here. The console knows the rest.
		callers := []auth.Principal{auth.Anonymous()}
		if g.options.Auth.On() {
			callers, _, _ = g.identify(ctx, name, g.front.takeCredentials(request))
		}
		if callers == nil {
			p.LinkText = "If it was yours, ask for it again"
		} else if slices.ContainsFunc(callers, func(caller auth.Principal) bool { return caller.CanActFor(was.Owner) }) {
			p.LinkText = "Ask again"
		}
		show(c, request, http.StatusNotFound, p)
	}
}

// RequestAt returns the ID, owner and template of the request that has a route or had it lately, or else an *auth.Refusal.
func (g *Gateway) RequestAt(ctx context.Context, name string) (stages.Request, error) {
	r, err := g.find(ctx, name)
	var was *stages.Request
	if r != nil {
		request, failed := g.requestOf(ctx, r)
		if err = failed; request != nil {
			was = &stages.Request{ID: request.ID, Owner: request.Owner, Template: request.Template}
		}
	} else if err == nil {
		was, err = g.store.released(ctx, name)
	}
	switch {
	case err != nil:
		return stages.Request{}, &auth.Refusal{Status: http.StatusServiceUnavailable, Message: "Usher cannot look that address up just now"}
	case was == nil:
		return stages.Request{}, errUnknownRoute
	}
	return *was, nil
}
