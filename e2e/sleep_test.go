package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func trySleep(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	dropped := filepath.Join(t.TempDir(), "dropped")
	u.Push("lab", map[string]string{
		"usher.hcl":    `template "lab" {}` + "\n" + `stage "job" "db" { file = "db.nomad.hcl" }` + "\n" + p.Take("lease {") + p.Take("drop_database"),
		"db.nomad.hcl": taskJob{Name: "db"}.HCL(),
		// It succeeds only if the server answers.
		"drop.nomad.hcl": taskJob{
			Name: "drop", Batch: true, Vars: []string{"server"}, Command: "/bin/sh",
			Args: []string{"-c", "curl -sf http://${var.server}/health >> " + dropped},
		}.HCL(),
	})
	wantMention(t, u.Terminal(nil).Run(p.Take("usher sleep")), "is asleep", "Ends unless woken", "runs on release", "db.http = ")

	u.MustCLI("sleep", "mine")
	u.AwaitNoJobs()
	u.MustCLI("release", "mine")
	if answers, _ := os.ReadFile(dropped); string(answers) != "ok" {
		t.Errorf("the batch should have reached the server once, on the release, and has written %q", answers)
	}
	u.AwaitNoJobs()
}

func TestAPreviewSleepsWithItsDatabaseAndWakesAsChanged(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	migrations := filepath.Join(t.TempDir(), "migrations")
	const lease = "lease {\n on_idle = \"sleep\"\n max = \"1h\"\n renew = true\n}\n"
	u.PushJob("database", taskJob{}, lease)
	u.Push("preview", map[string]string{
		"usher.hcl": `template "preview" {}
			input "commit" { default = "one" }
			stage "shared" "db" { request = "db" }
			stage "secret" "key" {}
			stage "job" "migrate" {
				file = "migrate.nomad.hcl"
				vars = { DB = stage.db.outputs.url }
			}
			stage "job" "main" {
				file  = "main.nomad.hcl"
				vars  = { DB = stage.db.outputs.url, KEY = stage.key.current, COMMIT = input.commit, ARG = input.commit == "broken" ? "-exit=3" : "-exit=-1" }
				after = [stage.migrate]
			}
			stage "job" "drop" {
				file = "drop.nomad.hcl"
				on   = "release"
			}
			output "url" { value = "http://${stage.main.services.http.address}" }
			` + lease,
		"migrate.nomad.hcl": taskJob{Name: "migrate", Batch: true, Vars: []string{"DB"}, Args: []string{"-record", migrations, "-exit", "0"}}.HCL(),
		"drop.nomad.hcl":    taskJob{Name: "drop", Batch: true, Args: []string{"-complain", "no such database", "-exit", "4"}}.HCL(),
		"main.nomad.hcl": taskJob{
			Vars: []string{"DB", "KEY", "COMMIT", "ARG"}, Args: []string{"${var.ARG}"}, Group: "restart {\n attempts = 0\n mode = \"fail\"\n}",
		}.HCL(),
	})
	db := u.Post(object{"template": "database", "name": "db"}).ID
	before := u.Await(u.Post(object{"template": "preview", "name": "pr"}).ID, "claimed")
	key := fetch(t, before.Output("url")+"/env/KEY")

	wantMention(t, u.Call(http.MethodPost, "/job/db/sleep", nil).Want(http.StatusConflict).Body, "depend on this one")
	u.MustCLI("sleep", "pr")
	u.awaitKeys("usher/service/main/http", db) // The registry has no address of a task that has stopped.
	u.MustCLI("sleep", "db")
	u.AwaitNoJobs()
	u.awaitKeys("usher/state")

	wantMention(t, singleSpaced(u.MustCLI("change", "pr", "-i", "commit=broken")), "migrate keep", "main update")
	if failed := u.CLI("wake", "pr"); failed.Code != 1 || !strings.Contains(failed.Stderr, "could not be woken") || u.Get("pr").State != "asleep" {
		t.Fatalf("a wake that fails should leave it asleep: %+v", failed)
	}

	u.MustCLI("submit", "preview", "--name", "pr", "-i", "commit=two")
	after := u.Get("pr")
	env := func(name string) string { return fetch(t, after.Output("url")+"/env/"+name) }
	if after.ID != before.ID || env("KEY") != key || env("COMMIT") != "two" || env("DB") != u.Get(db).Output("url") {
		t.Errorf("it should have its old key, the new commit and the database's new address: %s", after)
	}
	if runs, _ := os.ReadFile(migrations); strings.Count(string(runs), "\n") != 1 {
		t.Errorf("the migration has run in %q", runs)
	}
	if was, is := pick(t, before.String(), `"expires_at":"(.*?)"`), pick(t, after.String(), `"expires_at":"(.*?)"`); is <= was {
		t.Errorf("the lease ended at %s, and after the submission at %s", was, is)
	}

	u.MustCLI("sleep", "pr")
	wantMention(t, u.CLI("submit", "preview", "--name", "pr", "-i", "commit=broken").Stderr, "rolled back")
	if after = u.Await("pr", "claimed"); env("COMMIT") != "two" {
		t.Errorf("a broken commit should leave it as it was: %s", after)
	}

	released := u.CLI("release", "pr")
	if wantMention(t, released.Stderr, `stage "drop"`, "no such database"); released.Code != 1 || u.Get("pr").State != "released" {
		t.Errorf("the request should end, and the command fail: %+v", released)
	}
	u.Release(db)
	u.AwaitNoJobs()
}
