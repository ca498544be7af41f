package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/failure"
)

// script is a job whose task says its stage's input, and fails if that is "bad".
func script(name string, batch bool, otherwise string) taskJob {
	return taskJob{Name: name, Batch: batch, Vars: []string{"step", "password"}, Command: "/bin/sh", Args: []string{"-c",
		`echo ` + name + ` tries $step; if [ $step = bad ]; then echo ` + name + ` cannot log in with $password >&2; exit 3; fi; ` + otherwise}}
}

func TestTheLastLinesOfTheRunThatFailedAChangeAreShownEverywhere(t *testing.T) {
	t.Parallel()
	const password = "correct-horse"
	u := startUsher(t, usherOptions{})
	u.Push("preview", stageFiles(`
input "migrate" { default = "first" }
input "web" { default = "first" }
input "password" {
  default   = "`+password+`"
  sensitive = true
}
stage "job" "migrate" {
  file = "migrate.nomad.hcl"
  vars = { step = input.migrate, password = input.password }
}
stage "job" "web" {
  file  = "web.nomad.hcl"
  vars  = { step = input.web, password = input.password }
  after = [stage.migrate]
}`, script("migrate", true, ""), script("web", false, "exec @TASK@")))
	u.MustCLI("submit", "preview", "--name", "pr")

	for _, c := range []struct {
		stage   string
		command []string
	}{
		{"migrate", []string{"submit", "preview", "--name", "pr", "-i", "migrate=bad"}},
		{"web", []string{"change", "pr", "-i", "web=bad"}},
	} {
		result := u.CLI(c.command...)
		if result.Code != 1 {
			t.Fatalf("usher %s exited with %d: %s", c.command[0], result.Code, result.Stderr)
		}
		var answer struct {
			Change struct{ Failure failure.Failure }
		}
		u.Call(http.MethodGet, "/job/pr", nil).Into(&answer)
		logs := u.MustCLI("logs", "pr", c.stage)
		for place, text := range map[string]string{
			"the command":             result.Stderr,
			"status":                  u.MustCLI("status", "pr"),
			"logs":                    u.MustCLI("logs", "pr"),
			"the stage's logs":        logs,
			"the API's request":       strings.Join(answer.Change.Failure.Logs, "\n"),
			"the API's logs, as text": u.Call(http.MethodGet, "/job/pr/logs", nil).Body,
		} {
			if strings.Count(text, c.stage+" cannot log in with ") != 1 || !strings.Contains(text, c.stage+" tries bad") || strings.Contains(text, password) {
				t.Errorf("%s should have the last lines of %s once, without the password:\n%s", place, c.stage, text)
			}
		}
		if strings.Index(logs, "tries first") > strings.Index(logs, "tries bad") {
			t.Errorf("the failed run comes before an older one:\n%s", logs)
		}
	}
	if status := u.MustCLI("status", "pr"); !strings.Contains(status, "exit codes: migrate=0") {
		t.Errorf("the migration is done, but not with the exit code of its good run:\n%s", status)
	}
	if logs := u.MustCLI("logs", "pr", "migrate"); strings.Contains(logs, "[web") {
		t.Errorf("one stage's logs hold another's:\n%s", logs)
	}
}
