package e2e

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/teststack"
)

// refusals gives the status with which each caller is turned away. The rest get in.
type refusals map[string]int

// The callers, in the order of their calls. Every request in a path is the owner's,
// and the other author is limited to names that no template here has.
var callers = []string{"nobody", "guest", "stranger", "author", "other author", "owner", "operator"}

var (
	forAnyone    = refusals{}
	forGuests    = refusals{"nobody": 401}
	forSignedIn  = refusals{"nobody": 401, "guest": 403}
	forOwner     = refusals{"nobody": 401, "guest": 403, "stranger": 404, "author": 404, "other author": 404}
	forAnyOwner  = refusals{"nobody": 401, "guest": 404, "stranger": 404, "author": 404, "other author": 404} // a guest's own, too
	forAuthors   = refusals{"nobody": 401, "guest": 403, "stranger": 403, "owner": 403}
	forOperators = refusals{"nobody": 401, "guest": 403, "stranger": 403, "owner": 403, "author": 403, "other author": 403}
	// forItsAuthors is for a route that changes a template or shows its source.
	forItsAuthors = refusals{"nobody": 401, "guest": 403, "stranger": 403, "owner": 403, "other author": 403}
	// forOtherProof is for a route that takes a stage's token, or a Manticore user's.
	forOtherProof = refusals{"nobody": 401, "guest": 401, "stranger": 401, "owner": 401, "author": 401, "other author": 401, "operator": 401}
)

// accessTable has one row for each route.
var accessTable = map[string]refusals{
	"GET /healthz":       forAnyone,
	"GET /readyz":        forAnyone,
	"GET /metrics":       forAnyone,
	"GET /openapi.json":  forAnyone,
	"GET /doctor":        forOperators,
	"GET /orphans":       forOperators,
	"POST /orphans/stop": forOperators,

	"POST /job":               forGuests,
	"GET /job":                forGuests,
	"GET /job/{id}":           forAnyOwner,
	"DELETE /job/{id}":        forAnyOwner,
	"GET /job/{id}/events":    forAnyOwner,
	"GET /job/{id}/timeline":  forAnyOwner,
	"GET /job/{id}/logs":      forAnyOwner,
	"POST /job/{id}/activity": forAnyOwner,
	"PATCH /job/{id}":         forOwner,
	"POST /job/{id}/extend":   forOwner,
	"POST /job/{id}/sleep":    forAnyOwner,
	"POST /job/{id}/wake":     forAnyOwner,
	"POST /job/{id}/rotate":   forOwner,
	"PUT /job/{id}":           forSignedIn, // it takes a name, and each owner has their own
	"POST /job/{id}/front":    forOperators,
	"POST /job/{id}/priority": forOperators,
	"POST /job/{id}/retry":    forOwner,
	"GET /events":             forSignedIn,
	"GET /graph":              forSignedIn,

	"GET /job/{id}/files":         forAnyOwner,
	"GET /job/{id}/files/{stage}": forAnyOwner,
	"GET /job/{id}/exec":          forOwner,
	"GET /job/{id}/copy":          forOwner,
	"GET /environment/files":      forOtherProof,

	"GET /queue":                    forSignedIn,
	"GET /queue/capacity":           forOperators,
	"GET /queue/trend":              forOperators,
	"POST /queue/cancel":            forSignedIn,
	"POST /queue/pause":             forOperators,
	"POST /queue/resume":            forOperators,
	"GET /queue/settings":           forOperators,
	"PUT /queue/settings/{name}":    forOperators,
	"DELETE /queue/settings/{name}": forOperators,
	"GET /pools":                    forOperators,
	"POST /pools/windows":           forOperators,
	"DELETE /pools/windows/{id}":    forOperators,
	"GET /webhooks":                 forOperators,
	"PUT /webhooks/{name}":          forOperators,
	"DELETE /webhooks/{name}":       forOperators,

	"GET /teams":           forSignedIn, // a member sees their own
	"GET /teams/{name}":    forSignedIn,
	"PUT /teams/{name}":    forOperators,
	"DELETE /teams/{name}": forOperators,
	"GET /usage":           forSignedIn,

	"GET /schedules":             forSignedIn, // each owner has their own names
	"GET /schedules/{name}":      forSignedIn,
	"PUT /schedules/{name}":      forSignedIn,
	"DELETE /schedules/{name}":   forSignedIn,
	"POST /schedules/{name}/on":  forSignedIn,
	"POST /schedules/{name}/off": forSignedIn,

	"GET /volumes":           forSignedIn, // each owner sees their own
	"DELETE /volumes/{name}": forSignedIn,

	"GET /rollouts":                    forOperators,
	"POST /rollouts":                   forOperators,
	"POST /rollouts/plans":             forOperators,
	"GET /rollouts/{rollout}":          forOperators,
	"GET /rollouts/{rollout}/requests": forOperators,
	"POST /rollouts/{rollout}/pause":   forOperators,
	"POST /rollouts/{rollout}/resume":  forOperators,
	"POST /rollouts/{rollout}/undo":    forOperators,

	"GET /approvals":               forSignedIn,
	"GET /approvals/{id}":          forOwner,
	"POST /approvals/{id}/approve": forOwner,
	"POST /approvals/{id}/reject":  forOwner,

	"GET /templates":                      forSignedIn,
	"GET /templates/{name}":               forSignedIn,
	"POST /templates/{name}":              forItsAuthors,
	"POST /templates/{name}/check":        forItsAuthors,
	"POST /templates/{name}/render":       forItsAuthors,
	"POST /templates/{name}/graph":        forItsAuthors,
	"POST /templates/{name}/rollback":     forAuthors, // a path with no revision is refused before the name is checked
	"POST /templates/{name}/retract":      forAuthors, // a path with no revision is refused before the name is checked
	"PUT /templates/{name}/tags/{tag}":    forItsAuthors,
	"DELETE /templates/{name}/tags/{tag}": forItsAuthors,
	"POST /templates":                     forAuthors, // each name in its body is checked
	"POST /templates/{name}/archive":      forItsAuthors,
	"POST /templates/{name}/restore":      forItsAuthors,
	"GET /templates/{name}/log":           forAuthors,
	"GET /templates/{name}/revisions":     forAuthors,
	"GET /templates/{name}/files":         forItsAuthors,
	"GET /templates/{name}/diff":          forItsAuthors,
	"GET /templates/{name}/merged":        forItsAuthors,
	"GET /templates/{name}/importers":     forAuthors,

	"GET /modules":           forAuthors,
	"GET /modules/{kind}":    forAuthors,
	"POST /modules":          forOperators,
	"DELETE /modules/{kind}": forOperators,

	"GET /environment":        forOtherProof,
	"GET /environment/events": forOtherProof,
	"POST /environment/flags": forOtherProof,
	"POST /environment/round": forOtherProof,

	"GET /registry":                  forSignedIn,
	"GET /registry/changes":          forSignedIn,
	"GET /registry/entries/{key}":    forSignedIn,
	"POST /registry/entries/{key}":   forSignedIn,
	"DELETE /registry/entries/{key}": forSignedIn,
	"GET /registry/values/{key}":     forSignedIn,
	"PUT /registry/values/{key}":     forSignedIn,
	"DELETE /registry/values/{key}":  forSignedIn,
	"GET /registry/sets/{key}":       forSignedIn,
	"POST /registry/sets/{key}":      forSignedIn,
	"DELETE /registry/sets/{key}":    forSignedIn,

	"GET /whoami":                  forGuests,
	"GET /invitation":              forGuests,
	"POST /session":                forSignedIn,
	"DELETE /session":              forAnyone,
	"POST /tokens":                 forOperators,
	"DELETE /account-names/{name}": forOperators,
	"POST /tokens/rotate":          forOperators,
	"GET /invitation/seat":         forGuests,
	"PUT /invitation/seat":         forGuests,
	"DELETE /invitation/seat":      forGuests,
	"GET /invitations/{id}/seats":  forOperators,
	"GET /invitations":             forOperators,
	"POST /invitations":            forOperators,
	"DELETE /invitations/{id}":     forOperators,
	"GET /invite/{code}":           forAnyone,
	"GET /audit":                   forOperators,

	"GET /health":                forAnyone,
	"GET /api/v2/job":            forOtherProof,
	"POST /api/v2/job":           forOtherProof,
	"DELETE /api/v2/job":         forOtherProof,
	"POST /api/v2/info":          forOtherProof,
	"OPTIONS /api/v2/job":        forAnyone,
	"OPTIONS /api/v2/info":       forAnyone,
	"GET /api/v2/job/{passcode}": forAnyone,
}

// accessBodies is for the routes that check the body before they check whose
// the request is. The others are sent {}.
var accessBodies = map[string]object{
	"PATCH /job/{id}":         {"template": "key"},
	"POST /job/{id}/extend":   {"ttl": "1h"},
	"POST /environment/flags": {"to": "parents"},
	"POST /environment/round": {"from": 0},
}

func TestTheAccessTableHasEveryRoute(t *testing.T) {
	t.Parallel()
	rows := maps.Clone(accessTable)
	for _, route := range api.New(api.Options{}).Routes() {
		name := route.Method + " " + route.Path
		if _, listed := rows[name]; !listed {
			t.Errorf("accessTable has no row for %q (declared for: %s); add one that says who may call it", name, route.Access)
		}
		delete(rows, name)
	}
	for name := range rows {
		t.Errorf("accessTable has a row for %q, which is not a route", name)
	}
}

func TestEveryRouteLetsInExactlyTheRolesInTheTable(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{Flags: []string{"--manticore-template", "key"}})
	root.Push("key", keyOnly)
	root.Push("spare", keyOnly)
	var guest struct{ Token string }
	call(t, "GET", strings.TrimSpace(root.MustCLI("invite", "key")), nil, "Accept", "application/json").OK().Into(&guest)
	as := map[string]*installation{
		"nobody": root.As(""), "guest": root.As(guest.Token), "stranger": root.AsHolder("bo"), "owner": root.AsHolder("ana"),
		"author": root.AsHolder("cy", "--role", "author"), "operator": root,
		"other author": root.AsHolder("di", "--role", "author", "--templates", "web-*"),
	}

	for _, route := range slices.Sorted(maps.Keys(accessTable)) {
		method, path, _ := strings.Cut(route, " ")
		path = strings.NewReplacer("{id}", as["owner"].Submit("key", nil).ID, "{name}", "spare", "{", "", "}", "").Replace(path)
		var body any
		if method == "POST" || method == "PUT" || method == "PATCH" {
			body = "{}"
		}
		if special, ok := accessBodies[route]; ok {
			body = special
		}
		for _, caller := range callers {
			got := as[caller].statusOf(method, path, body)
			hidden := got == 404 && accessTable[route]["stranger"] == 404
			if want, refused := accessTable[route][caller]; refused && got != want {
				t.Errorf("%s as %s: got %d, want %d", route, caller, got, want)
			} else if !refused && (got == 401 || got == 403 || got == 500 || hidden) {
				t.Errorf("%s as %s: got %d, want to get in", route, caller, got)
			}
		}
	}
}

// statusOf does not read the body, which may be a stream.
func (u *installation) statusOf(method, path string, body any) int {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), teststack.Patience)
	defer cancel()
	answer, err := open(ctx, method, u.URL()+path, body, u.authorize(nil)...)
	if err != nil {
		u.t.Fatal(err)
	}
	defer answer.Body.Close()
	return answer.StatusCode
}
