package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

const (
	sharedDatabase = `
		input "host" { default = "db-1" }
		stage "secret" "password" {}
		output "host" { value = input.host }
		output "password" { value = stage.password.current }`
	sharedUser = `
		stage "shared" "db" {
			request = "db"
			owner   = "platform"
		}
		output "host" { value = stage.db.outputs.host }
		output "password" { value = stage.db.secrets.password }`
)

func TestARequestFollowsTheOneItSharesAndHoldsItAgainstRelease(t *testing.T) {
	t.Parallel()
	operator, person := withPeople(t)
	pushStages(operator, "database", sharedDatabase)
	pushStages(operator, "app", sharedUser)
	platform, team, stranger := person("platform"), person("team-a"), person("stranger")
	newDatabase := object{"template": "database", "name": "db", "labels": object{"shared-with": "qa,team-*"}}

	app, refused := team.Submit("app", nil).ID, stranger.Submit("app", nil).ID
	wantMention(t, team.Await(app, "pending").Reason, `no request named "db"`)
	db := platform.Post(newDatabase).ID
	r := team.Await(app, "claimed")
	password := platform.Get(db + "?reveal=true").Output("password")
	if r.Output("host") != "db-1" || strings.Contains(r.String(), password) || team.Get(app+"?reveal=true").Output("password") != password {
		t.Errorf("the dependant should have both outputs, with the password masked: %s", r)
	}
	wantMention(t, stranger.Await(refused, "pending").Reason, "shared-with")

	wantMention(t, platform.MustCLI("graph"), app, "team-a", "db")
	wantMention(t, team.Call(http.MethodGet, "/graph", nil).OK().Body, `{"request":"`+app+`","stage":"db","on":"`+db+`"}`)
	if seen := stranger.Call(http.MethodGet, "/graph", nil).OK().Body; strings.Contains(seen, db) {
		t.Errorf("a stranger sees %s", seen)
	}

	change := object{"inputs": object{"host": "db-2"}}
	wantMention(t, platform.Call(http.MethodPatch, "/job/db?dry_run=true", change).OK().Body, app)
	platform.Call(http.MethodPatch, "/job/db", change).OK()
	awaitOutput(team, app, "host", "db-2")
	platform.MustCLI("rotate", "db")
	teststack.Eventually(t, "the dependant has the new password", func() bool {
		got := team.Get(app + "?reveal=true").Output("password")
		return got != password && got == platform.Get(db+"?reveal=true").Output("password")
	})

	wantMention(t, platform.Call(http.MethodDelete, "/job/db", nil).Want(http.StatusConflict).Body, app, "--force")
	platform.Call(http.MethodDelete, "/job/db?force=true", nil).OK()
	platform.Await(db, "released")
	db = platform.Post(newDatabase).ID
	awaitOutput(team, app, "host", "db-1")

	team.Release(app)
	platform.Release(db)
}

func TestAMemberOfAPoolSharesOnceItIsTaken(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := new(probe).serve(u)
	pushStages(u, "database", sharedDatabase)
	pushStages(u, "app", `
		pool { size = 1 }
		stage "probe" "warm" {}
		stage "shared" "db" { request = "db" }
		output "host" { value = stage.db.outputs.host }`)
	u.Await(u.Post(object{"template": "database", "name": "db", "owner": "ada"}).ID, "claimed")
	teststack.Eventually(t, "a member is warm", func() bool { return len(module.calls("apply", "warm")) > 0 })
	if r := u.Await(u.Post(object{"template": "app", "owner": "ada"}).ID, "claimed"); r.Output("host") != "db-1" {
		t.Errorf("the request is %s", r)
	}
}

func TestASharedStageTakesWhatACompletedRequestLeftAndFailsWithAFailedOne(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("works", taskJob{Batch: true, Args: []string{"-exit", "0"}}, `
		stage "secret" "key" {}
		output "answer" { value = 42 }
		output "key" { value = stage.key.current }`)
	u.PushJob("breaks", taskJob{Batch: true, Args: []string{"-exit", "3"}})
	pushStages(u, "next", `
		input "of" { type = string }
		stage "shared" "before" { request = input.of }
		output "all" { value = jsonencode(stage.before.outputs) }`)
	afterGood, afterBad := u.Submit("next", object{"of": "good"}).ID, u.Submit("next", object{"of": "bad"}).ID
	u.Post(object{"template": "works", "name": "good"})
	u.Post(object{"template": "breaks", "name": "bad"})
	dropped := u.Post(object{"template": "works", "not_before": "2100-01-01T00:00:00Z"}).ID
	u.Release(dropped)

	if r := u.Await(afterGood, "claimed"); r.Output("all") != `{"answer":42}` {
		t.Errorf("it should have the outputs, and no mask in place of the key: %s", r)
	}
	wantMention(t, u.Await(afterBad, "failed").String(), `"reason":"dependency_failed"`, `request \"bad\" has failed`)
	wantMention(t, u.Await(u.Submit("next", object{"of": dropped}).ID, "failed").String(), `"reason":"dependency_failed"`, "released")
}
