package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

const sensitiveTemplate = `
input "password" {
  type      = string
  sensitive = true
}

stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { DSN = "db://app:${input.password}@db", ENCODED = base64encode(input.password) }
}

output "url" {
  value = "http://${stage.main.services.http.address}"
}

output "login" {
  value = "app:${input.password}"
}
`

func TestASensitiveInputIsMaskedEverywhereButInTheTask(t *testing.T) {
	t.Parallel()
	const password, encoded = "tr0ub4dor", "dHIwdWI0ZG9y"
	u := startUsher(t, usherOptions{})
	push := func(name string, args ...string) {
		job := taskJob{Vars: []string{"DSN", "ENCODED"}, Args: append(args, "-say", "using ${var.DSN}", "-complain", "using ${var.ENCODED}")}
		u.Push(name, map[string]string{"usher.hcl": sensitiveTemplate, "main.nomad.hcl": job.HCL()})
	}
	push("works")
	push("crashes", "-exit", "1")
	inputs := object{"password": password}
	works, crashes := u.Submit("works", inputs), u.Submit("crashes", inputs)
	events := []*eventStream{u.Events(works.ID), u.Events(crashes.ID)}

	claimed, failed := u.Await(works.ID, "claimed"), u.Await(crashes.ID, "failed")
	wantTaskEnv(t, claimed.Output("url"), map[string]string{"DSN": "db://app:" + password + "@db", "ENCODED": encoded})
	if claimed.Output("login") != "(sensitive)" || claimed.Inputs["password"] != "(sensitive)" {
		t.Errorf("not masked: %s", claimed)
	}
	if revealed := u.Call(http.MethodGet, "/job/"+works.ID+"?reveal=true", nil).Request(); revealed.Output("login") != "app:"+password {
		t.Errorf("not revealed: %s", revealed)
	}
	wantSaid(t, failed.String(), "using (sensitive)")
	var logs string
	teststack.Eventually(t, "both lines are in the logs", func() bool {
		logs = u.Call(http.MethodGet, "/job/"+works.ID+"/logs", nil).Body
		return strings.Count(logs, "using ") == 2
	})

	shown := []string{
		works.String(), failed.String(), logs, u.Call(http.MethodGet, "/job", nil).OK().Body,
		u.Call(http.MethodPatch, "/job/"+works.ID+"?dry_run=true", object{"inputs": object{"password": password + "2"}}).OK().Body,
		u.MustCLI("template", "render", "works", "-i", "password="+password),
		u.Release(works.ID).String(), u.Replicas[0].Log(),
	}
	for _, stream := range events {
		for _, e := range stream.AwaitEnd() {
			shown = append(shown, e.Text)
		}
	}
	for _, text := range shown {
		if strings.Contains(text, password) || strings.Contains(text, encoded) {
			t.Errorf("the password shows in:\n%s", text)
		}
	}
}

func TestTextThatNomadWouldExpandIsRefusedByName(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("echo", map[string]string{"job.nomad": taskJob{Vars: []string{"greeting"}}.HCL()})
	for _, text := range []string{"${node.unique.name}", "%{ if true }", `{{ env "HOME" }}`} {
		refusal := u.Call(http.MethodPost, "/job", object{"template": "echo", "inputs": object{"greeting": text}})
		wantSaid(t, refusal.Want(http.StatusUnprocessableEntity).Body, `"inputs.greeting"`, "expand")
		refusal = u.Call(http.MethodPost, "/job", object{"template": "echo", "owner": text})
		wantSaid(t, refusal.Want(http.StatusUnprocessableEntity).Body, `"owner"`, "expand")
	}
	misspelt := u.Call(http.MethodPost, "/job", `{"template": "echo", "inputs": {"greetng": "a"}}`)
	wantSaid(t, misspelt.Want(http.StatusUnprocessableEntity).Body, `did you mean \"greeting\"?`)
	twice := u.Call(http.MethodPost, "/job", `{"template": "echo", "inputs": {"greeting": "a", "greeting": "b"}}`)
	wantSaid(t, twice.Want(http.StatusBadRequest, http.StatusUnprocessableEntity).Body, "greeting")
}
