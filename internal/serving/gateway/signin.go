package gateway

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/usherq/usher/internal/access/auth"
)

const (
	// signInTime is how long someone may take to sign in.
	signInTime = time.Hour
	// longestPath bounds the path to come back to, which single sign-on keeps in a cookie.
	longestPath = 1500
)

var pathForm = regexp.MustCompile(`^/[!-~]*$`)

// ownPath begins the paths that the gateway answers itself. No application has the route's name in one.
func ownPath(name string) string { return "/.usher/" + name + "/" }

// consolePage is where the console has a route's request, and below it its sign-in.
func (g *Gateway) consolePage(name string) string { return g.options.Console + "/ui/routes/" + name }

func (f front) cookie(name, value string, life time.Duration) string {
	cookie := http.Cookie{
		Name: f.cookieName(name), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, Secure: f.secure, SameSite: http.SameSiteLaxMode,
	}
	return cookie.String()
}

// markOf stands for a browser's secret in addresses, which others may get to see.
func markOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:16])
}

func returnPath(path string) string {
	if len(path) > longestPath || !pathForm.MatchString(path) {
		return "/"
	}
	return path
}

// sendToSignIn is the first of three steps. Tabs that take it together share one secret.
func (g *Gateway) sendToSignIn(c *client, r *route, request *request, shown credentials) {
	secret := shown.browser
	if len(secret) != len(rand.Text()) {
		secret = rand.Text()
	}
	query := url.Values{"browser": {markOf(secret)}, "path": {returnPath(request.target())}}
	respond(c, request, http.StatusSeeOther, http.Header{
		"Location":   {g.consolePage(r.name) + "/enter?" + query.Encode()},
		"Set-Cookie": {g.front.cookie(browserCookie, secret, signInTime)},
	}, "This address is private. Sign in to open it.")
}

// Entrance is the second step, which the console takes for a browser that holds these
// tokens. It returns an address of the route, or an *auth.Refusal.
func (g *Gateway) Entrance(ctx context.Context, name string, tokens []string, query url.Values) (string, error) {
	if g.listener == nil || !nameForm.MatchString(name) {
		return "", errUnknownRoute
	}
	r, err := g.find(ctx, name)
	if err != nil {
		return "", errCannotCheck
	}
	origin, path := g.front.scheme()+"://"+g.front.host(name), returnPath(query.Get("path"))
	if r == nil || !r.private || !g.options.Auth.On() {
		return origin + path, nil
	}
	for _, token := range tokens {
		switch _, refusal := g.admit(ctx, r, credentials{own: token}); refusal {
		case errCannotCheck:
			return "", refusal
		case nil:
			ticket, err := g.options.Passes.Ticket(ctx, token, name, query.Get("browser"))
			if err != nil {
				return "", errCannotCheck
			}
			return origin + ownPath(name) + "enter?" + url.Values{"ticket": {ticket}, "path": {path}}.Encode(), nil
		}
	}
	return "", errNotShared
}

// redeem is the last step, in which the ticket becomes a cookie of this host alone.
func (g *Gateway) redeem(ctx context.Context, c *client, r *route, request *request, shown credentials, rawQuery string) {
	query, _ := url.ParseQuery(rawQuery) // a damaged one has no ticket
	// The address is whole, so that no path can be read as another host.
	back := g.front.scheme() + "://" + request.host + returnPath(query.Get("path"))
	pass, err := g.options.Passes.Redeem(ctx, query.Get("ticket"), r.name, markOf(shown.browser))
	refusal, refused := errors.AsType[*auth.Refusal](err)
	if err != nil && !refused {
		refusal = errCannotCheck
	}
	if err != nil {
		show(c, request, refusal.Status, page{
			Title: "You are not signed in", Text: sentence(refusal.Message) + " This address needs cookies.", Link: back, LinkText: "Try again",
		})
		return
	}
	respond(c, request, http.StatusSeeOther, http.Header{"Location": {back}, "Set-Cookie": {g.front.cookie(passCookie, pass, 0)}}, "You are signed in.")
}
