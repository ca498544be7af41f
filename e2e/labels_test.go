package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestSharingIsGrantedAndRevokedOnALiveRequest(t *testing.T) {
	t.Parallel()
	operator, person := withPeople(t)
	pushStages(operator, "database", sharedDatabase)
	pushStages(operator, "app", sharedUser)
	platform, team := person("platform"), person("team-a")
	db := platform.Await(platform.Post(object{"template": "database", "name": "db"}).ID, "claimed").ID
	app, sleeper := team.Submit("app", nil).ID, team.Submit("app", nil).ID
	team.Await(app, "pending")
	grant := object{"labels": object{"shared-with": "team-a"}}
	team.Call(http.MethodPatch, "/job/"+db, grant).Want(http.StatusNotFound)
	platform.Call(http.MethodPatch, "/job/db", grant).OK()
	password := team.Get(team.Await(app, "claimed").ID + "?reveal=true").Output("password")
	team.Call(http.MethodPost, "/job/"+team.Await(sleeper, "claimed").ID+"/sleep", nil).OK()
	team.Await(sleeper, "asleep")

	wantMention(t, platform.CLI("label", "db", "--remove", "shared-with").Stderr, app, sleeper, "usher rotate")
	team.AwaitThat(app, "be degraded, and say why", func(r request) bool {
		return strings.Contains(r.String(), `"degraded":true`) && strings.Contains(r.String(), "shared-with")
	})
	platform.Call(http.MethodPost, "/job/db/rotate", nil).OK()
	platform.AwaitThat("db?reveal=true", "have a new password", func(r request) bool { return r.Output("password") != password })

	// Neither holds it awake any more, or wakes it.
	platform.Call(http.MethodPost, "/job/db/sleep", nil).OK()
	platform.Await(db, "asleep")
	team.Call(http.MethodPost, "/job/"+sleeper+"/wake", nil).OK()
	wantMention(t, team.Await(sleeper, "pending").Reason, "shared-with")
	if r := platform.Get(db); r.State != "asleep" || team.Get(app+"?reveal=true").Output("password") != password {
		t.Errorf("those who may no longer use it have woken it, or got its new password: %s", r)
	}

	platform.Call(http.MethodPatch, "/job/db", grant).OK()
	team.Await(sleeper, "claimed")
	rotated := platform.Get(platform.Await(db, "claimed").ID + "?reveal=true").Output("password")
	team.AwaitThat(app+"?reveal=true", "recover", func(r request) bool {
		return r.Output("password") == rotated && !strings.Contains(r.String(), `"degraded":true`)
	})
	platform.Call(http.MethodDelete, "/job/db", nil).Want(http.StatusConflict)
	wantMention(t, platform.CLI("submit", "database", "--name", "db", "--ttl", "1h", "--priority", "10", "-l", "a=b").Stderr, "priority was not applied")
	wantMention(t, platform.Get(db).String(), `"expires_at"`, `"a":"b"`, `"shared-with":"team-a"`)
}

func TestRemovingAModuleNamesTheLiveRequestsThatUseIt(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	new(probe).serve(u)
	pushStages(u, "thing", oneProbe)
	pushStages(u, "other", `stage "secret" "key" {}`)
	claim := func(template string) string { return u.Await(u.Submit(template, nil).ID, "claimed").ID }
	awake, asleep, released, unrelated := claim("thing"), claim("thing"), claim("thing"), claim("other")
	waiting := u.Post(object{"template": "thing", "not_before": "2100-01-01T00:00:00Z"}).ID
	u.Release(released)
	u.Call(http.MethodPost, "/job/"+asleep+"/sleep", nil).OK()
	u.Await(asleep, "asleep")

	wantMention(t, u.Call(http.MethodDelete, "/modules/probe?dry_run=true", nil).OK().Body, `"total":3`)
	named := u.MustCLI("module", "remove", "probe")
	if wantMention(t, named, "Removed", awake, asleep, waiting); strings.Contains(named, released) || strings.Contains(named, unrelated) {
		t.Errorf("it names too many:\n%s", named)
	}
	new(probe).serve(u)
	u.Call(http.MethodDelete, "/modules/probe", nil).Want(http.StatusNoContent)
	new(probe).serve(u)
	for _, id := range []string{awake, asleep, waiting} {
		u.Release(id)
	}
}
