package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/usherq/usher/templates"
)

func TestAWrongTemplateIsRefusedWithItsLineAndTheChoices(t *testing.T) {
	planner := testPlanner(t)
	const balancer = `stage "balancer" "front" { to = stage.web.services.http }` + "\n"
	for _, test := range []struct{ name, blocks, job, want string }{
		{"unknown kind", `stage "approvl" "ok" {}`, "",
			`usher.hcl:3: there is no kind of stage "approvl"; did you mean "approval"? (the kinds are absent, approval,`},
		{"unknown field", "stage \"secret\" \"key\" {\n lengt = 20\n}", "",
			`usher.hcl:4: stage "key": a secret stage has no field "lengt"; did you mean "length"?`},
		{"missing field", `stage "approval" "ok" {}`, "", `usher.hcl:3: stage "ok": the field "groups" is required`},
		{"wrong value", `stage "secret" "key" { length = 3 }`, "", `usher.hcl:3: stage "key": length: minimum`},
		{"wrong value in a stage that is off", "stage \"secret\" \"key\" {\n when = false\n length = 3\n}", "", `usher.hcl:5: stage "key": length`},
		{"wrong duration", "stage \"job\" \"b\" {\n file = \"web.nomad.hcl\"\n health_timeout = \"soon\"\n}", "", `"soon" is not a duration`},
		{"missing connection", `stage "balancer" "front" {}`, "",
			`usher.hcl:3: stage "front": to takes 1 to 2 connections of type service, but has 0; choose from stage.web.services.admin, stage.web.services.http`},
		{"plain value", "stage \"balancer\" \"front\" {\n to = stage.web.services.http.address\n}", "",
			`usher.hcl:4: stage "front": to takes 1 to 2 connections of type service, but stage.web.services.http.address is a plain value; choose from`},
		{"wrong type", balancer + `stage "balancer" "outer" { to = [stage.web.services.http, stage.front.url] }`, "",
			`usher.hcl:4: stage "outer": to takes 1 to 2 connections of type service, but stage.front.url is of type url`},
		{"too many connections", `stage "job" "b" { file = "web.nomad.hcl" }
			stage "balancer" "front" { to = [stage.web.services.http, stage.web.services.admin, stage.b.services.http] }`, "",
			`usher.hcl:4: stage "front": to takes 1 to 2 connections of type service, but has 3`},
		{"too many users", balancer + `stage "absent" "a" { x = stage.front.socket }
			stage "absent" "b" { x = stage.front.socket }`, "", `at most 1 stages may use its output "socket", and 2 do: a, b`},
		{"output not given", balancer + `output "url" { value = stage.front.uri }`, "",
			`usher.hcl:4: stage "front" gives no output "uri"; did you mean "url"?`},
		{"a mistake beside a value that is not known yet", `stage "job" "b" {
			file = "web.nomad.hcl"
			vars = { peer = stage.web.services.http.address }
			health_timeout = tonumber("x")
		}`, "", `usher.hcl:6: `},
		{"host not allowed", `stage "http" "ping" { url = "https://api.example.com" }`, "", `usher.hcl:3: stage "ping": url: the host api.example.com is not allowed`},
		{"a job that does not parse", "", webJob("usr = \"nobody\""), `web.nomad.hcl:13: Unsupported argument`},
		{"a job that is not valid", "", webJob("kill_timeout = \"-1s\""), `web.nomad.hcl:9: Nomad refused the job`},
		{"a module's workload that is not valid", `stage "balancer" "front" {
			to   = stage.web.services.http
			plan = { workload = { job = { TaskGroups = [{ Name = "proxy" }] } } }
		}`, "", `usher.hcl:3: stage "front": Nomad refused the job`},
	} {
		if test.job == "" {
			test.job = webJob("")
		}
		_, err := planner.Check(t.Context(), templateOf(t, test.blocks, test.job))
		refused, ok := errors.AsType[*templates.Error](err)
		if !ok || len(refused.Problems) != 1 || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s:\n got %v\nwant %s", test.name, err, test.want)
		}
	}
}

func TestWhatCannotBeKnownAtPushIsNotHeldAgainstATemplate(t *testing.T) {
	planner := testPlanner(t)
	picky := strings.Replace(webJob(""), `variable "peer" { default = "" }`, `variable "peer" {
		default = "db.internal"
		validation {
			condition     = regex_replace(var.peer, "^.*[.]internal$", "") == ""
			error_message = "The peer must be internal."
		}
	}`, 1)
	for _, test := range []struct{ name, blocks, job, warning string }{
		{"a choice between connections", `stage "job" "spare" {
			file          = "web.nomad.hcl"
			on_failure_of = [stage.web]
		}
		stage "balancer" "front" { to = try(stage.web.services.http, stage.spare.services.http, stage.spare.services.admin) }`, webJob(""), ""},
		{"a connection of any type", `stage "shared" "db" { request = "db" }
		stage "balancer" "front" { to = stage.db.outputs.service }`, webJob(""), ""},
		{"a host from another stage", `stage "http" "ping" { url = "http://${stage.web.services.http.address}" }`, webJob(""), ""},
		{"a sample that breaks the schema", `input "n" { type = number }
		stage "secret" "key" { length = input.n }`, webJob(""), "its plan was not tried"},
		{"a sample that the job refuses", `input "peer" { type = string }
		stage "job" "b" {
			file = "web.nomad.hcl"
			vars = { peer = input.peer }
		}`, picky, "seen with sample values"},
		{"a sample that is no duration", `input "wait" { type = string }
		stage "job" "b" {
			file           = "web.nomad.hcl"
			health_timeout = input.wait
		}`, webJob(""), "seen with sample values"},
		{"a module that is away", `stage "absent" "a" {}`, webJob(""), `usher.hcl:3: stage "a": its plan was not tried`},
		{"a module that is full", `stage "balancer" "front" {
			to   = stage.web.services.http
			plan = { warnings = ["it is slow"], failure = { class = "pending", reason = "full" } }
		}`, webJob(""), "it is slow"},
	} {
		warnings, err := planner.Check(t.Context(), templateOf(t, test.blocks, test.job))
		if got := strings.Join(warnings, "\n"); err != nil || !strings.Contains(got, test.warning) || (got == "") != (test.warning == "") {
			t.Errorf("%s: got %v and the warnings %q, want %q", test.name, err, got, test.warning)
		}
	}
}
