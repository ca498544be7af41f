// Package console serves the web console, at / and below /ui/.
//
// A page is rendered on the server from what the API answers to the visitor's
// own credentials, so it can show nothing that the API would refuse. The modules
// in static/ keep a page current by fetching it again, and send its forms to the
// API as JSON.
package console

import (
	"cmp"
	"log/slog"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options configures the console.
type Options struct {
	// NomadUI is the address of Nomad as operators' browsers reach it.
	NomadUI string
	// OIDC is offered at sign-in, unless it is nil.
	OIDC    *auth.Issuer
	Gateway Gateway
	Logger  *slog.Logger
}

type console struct {
	Options
	api http.Handler
}

// Wrap returns a handler that serves the console's paths and leaves the rest to the API.
func Wrap(api http.Handler, options Options) http.Handler {
	c := &console{Options: options, api: api}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	routes := c.routes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; path != "/" && path != "/ui" && !strings.HasPrefix(path, "/ui/") {
			c.serveAPI(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

func (c *console) routes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, load := range map[string]func(*visit) (*page, error){
		"GET /{$}":                      frontPage,
		"GET /ui/{$}":                   func(*visit) (*page, error) { return &page{redirect: "/"}, nil },
		"GET /ui/requests":              requestsPage,
		"GET /ui/requests/{id}":         requestPage,
		"GET /ui/requests/{id}/change":  changePage,
		"GET /ui/requests/{id}/members": membersPage,
		"GET /ui/requests/{id}/files":   filesPage,
		"GET /ui/room/{id}":             roomPage,
		"GET /ui/invitations":           invitationsPage,
		"GET /ui/invitations/{id}":      invitationPage,
		"GET /ui/routes/{name}":         routePage,
		"GET /ui/routes/{name}/enter":   enterRoute,
		"GET /ui/templates":             galleryPage,
		"GET /ui/templates/{name}":      templatePage,
		"GET /ui/new/{name}":            formPage,
		"GET /ui/builder":               openBuilder,
		"POST /ui/builder":              editInBuilder,
		"GET /ui/approvals":             approvalsPage,
		"GET /ui/shared":                sharedPage,
		"GET /ui/registry":              registryPage,
		"GET /ui/schedules":             schedulesPage,
		"GET /ui/schedules/{name}":      schedulePage,
		"GET /ui/sleeping":              sleepingPage,
		"GET /ui/teams":                 teamsPage,
		"GET /ui/teams/{name}":          teamPage,
		"GET /ui/usage":                 usagePage,
		"GET /ui/pools":                 poolsPage,
		"GET /ui/rollouts":              rolloutsPage,
		"GET /ui/rollouts/{id}":         rolloutPage,
		"GET /ui/classes":               classesPage,
		"GET /ui/classes/{id}":          rosterPage,
		"GET /ui/":                      missingPage,
	} {
		mux.Handle(pattern, c.serve(load))
	}
	mux.HandleFunc("GET /ui/sign-in", c.signIn)
	mux.HandleFunc("GET /ui/oidc", c.startOIDC)
	mux.HandleFunc("GET "+callbackPath, c.finishOIDC)
	mux.HandleFunc("GET /ui/static/{file}", serveStatic)
	return mux
}
