package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// Gateway is what sends browsers to the pages below /ui/routes/. It refuses with an *auth.Refusal.
type Gateway interface {
	// Entrance returns the address at which a browser with these tokens gets into a route.
	Entrance(ctx context.Context, route string, tokens []string, query url.Values) (string, error)
	// RequestAt returns the request that has a route, or had it lately.
	RequestAt(ctx context.Context, route string) (stages.Request, error)
}

// enterRoute sends a visitor who has signed in back to a private route.
func enterRoute(v *visit) (*page, error) {
	tokens := append([]string{auth.SessionToken(v.request)}, auth.HeldBy(v.request).Tokens()...)
	address, err := v.Gateway.Entrance(v.request.Context(), v.request.PathValue("name"), tokens, v.query)
	return &page{redirect: address}, gatewayProblem(err)
}

// routePage leads from a route to its request or, if that has ended, to the form for another.
func routePage(v *visit) (*page, error) {
	at, err := v.Gateway.RequestAt(v.request.Context(), v.request.PathValue("name"))
	if err != nil {
		return nil, gatewayProblem(err)
	}
	if !v.me.CanActFor(at.Owner) {
		return nil, problem(http.StatusForbidden, "that address belongs to someone else's request; ask whoever gave it to you")
	}
	var r wire.Request
	err = v.get("/job/"+url.PathEscape(at.ID), &r)
	switch {
	case err != nil && refusedWith(err, http.StatusNotFound) == "":
		return nil, err
	case err == nil && !(queue.Request{State: r.State}).Ended():
		return &page{redirect: "/ui/room/" + r.ID}, nil
	}
	for _, guest := range v.me.Seats {
		if name, _, _ := strings.Cut(guest.Template, ":"); guest.Owner == at.Owner && name == at.Template {
			return &page{redirect: "/ui/invitations/" + guest.Invitation}, nil
		}
	}
	if v.me.Guest != nil {
		return &page{redirect: "/"}, nil
	}
	return &page{redirect: "/ui/new/" + url.PathEscape(at.Template) + "?again=" + url.QueryEscape(at.ID)}, nil
}

func gatewayProblem(err error) error {
	if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
		return problem(refusal.Status, refusal.Message)
	}
	return err
}
