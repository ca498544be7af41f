package templates

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
)

const coreStage = `stage "job" "core" { file = "web.hcl" }` + "\n"

func webStage(attributes string) string {
	return "stage \"job\" \"web\" {\n  file = \"web.hcl\"\n  " + attributes + "\n}\n"
}

// mistakes pairs a template with what its refusal says.
var mistakes = map[string][]string{
	"":                                          {"no stage"},
	`stage "job" "web" {`:                       {"usher.hcl:1:", "Unclosed"},
	`stge "job" "web" {}`:                       {`did you mean "stage"?`},
	`stage "web" {}`:                            {`stage "KIND" "NAME"`},
	`stage "job" "my web" {}`:                   {"not a valid name"},
	`variable "x" {}`:                           {"belongs in a job file"},
	`description = "x"`:                         {"template block"},
	coreStage + coreStage:                       {"usher.hcl:2:", "already defined on line 1"},
	`input "a" { defaul = 1 }`:                  {`did you mean "default"?`},
	`input "a" { type = "string" }`:             {"without quotes"},
	`input "a" { pattern = "(" }`:               {"missing closing )"},
	`input "a" { default = small }`:             {"text needs quotes"},
	`output "a" {}`:                             {"no value"},
	`output "a" { value = file("x") }`:          {`unknown function "file"`},
	`output "a" { value = request.ower }`:       {`did you mean "owner"?`},
	`output "a" { value = var.x }`:              {"input.NAME"},
	`lease { idle = "soon" }`:                   {`"soon" is not a duration`},
	`pool { size = -1 }`:                        {"whole number from 0"},
	`on_failure "x" { class = "restrt" }`:       {`did you mean "restart"?`},
	`template "shop" { import = "base" }`:       {"must be a list"},
	`stage "job" "web" { fil = "x" }`:           {`did you mean "file"`},
	`stage "job" "web" { file = "we.hcl" }`:     {`did you mean "web.hcl"?`},
	`stage "job" "web" { file = "../web.hcl" }`: {"outside the template's folder"},

	"input \"a\" {\ndefault = 1\noptions = [2]\n}":                                   {"usher.hcl:2:", "must be one of 2"},
	"input \"a\" {}\npool { size = 1 }":                                              {`input "a" is required`},
	webStage(`vars = { memroy = 1 }`):                                                {"usher.hcl:3:", `did you mean "memory"?`},
	webStage(`var = { memory = 1 }`):                                                 {`did you mean "vars"?`},
	webStage(`vars = { addr = 1, addr = 2 }`):                                        {`"addr" is given twice`},
	webStage(`vars = merge({ addr = 1, "addr" = 2 })`):                               {`"addr" is given twice`},
	webStage(`vars = { addr = input.sise }`):                                         {`unknown input "sise"`},
	webStage(`after = [stage.web]`):                                                  {"cycle: web -> web"},
	coreStage + webStage(`after = ["core"]`):                                         {"such as [stage.core]"},
	coreStage + webStage(`after = [stage.cor]`):                                      {"usher.hcl:4:", `did you mean "core"?`},
	coreStage + webStage(`vars = { addr = keys(stage) }`):                            {"name the stage"},
	coreStage + webStage(`when = stage.core.services.htp`):                           {`no port labelled "htp"`, "the choices are http"},
	coreStage + webStage(`when = stage.core.services.http.adress`):                   {`did you mean "address"?`},
	coreStage + webStage(`vars = { memory = stage.core.services.http.port }`):        {"vars.memory", "web.hcl:23", "admitted whole"},
	coreStage + webStage(`vars = merge({ memory = stage.core.services.http.port })`): {"vars.memory", "admitted whole"},

	"stage \"x\" \"a\" { v = stage.b.v }\nstage \"x\" \"b\" { when = stage.c.v }\nstage \"x\" \"c\" { after = [stage.a] }": {"cycle: a -> b -> c -> a"},
}

func TestAMistakeIsRefusedWithItsLineAndCause(t *testing.T) {
	for text, want := range mistakes {
		t.Run(want[len(want)-1], func(t *testing.T) { refused(t, shop(text), append(want, "usher.hcl:")...) })
	}
}

func TestReferencesMakeTheGraph(t *testing.T) {
	template := mustLoad(t, shop(`
stage "route" "door" { to = stage.web.services.http }
stage "x" "fallback" { on_failure_of = [stage.core] }
stage "x" "last" {
  after   = [stage.door]
  when    = stage.fallback.failure == ""
  timeout = "5m"
  retries = 2
}
output "core" { value = stage.core.services }
`+webStage(`vars = merge({ memory = 32 }, { addr = "${request.id}${stage.core.services["http"].address}" })`)+coreStage))
	var got []string
	for _, stage := range template.Stages {
		got = append(got, fmt.Sprint(stage.Name, stage.Parents, stage.Personal))
	}
	equal(t, got, []string{"core[] false", "web[core] true", "door[web] true", "fallback[core] false", "last[door fallback] true"})
	equal(t, template.Stage("door").References, []Reference{{"to", "web", []string{"services", "http"}, mainFile, 2}})
	equal(t, []any{template.Stage("last").Timeout, template.Stage("last").Retries}, []any{5 * time.Minute, 2})
	equal(t, template.PersonalOutputs(), false)
}

func TestSettingsAreRead(t *testing.T) {
	template := mustLoad(t, shop(`
template "other" {
  repair_attempts   = 0
  manticore_options = { ports = [1, 2], tls = null }
}
input "size" { default = "small" }
pool {
  size   = 2
  max    = 5
  inputs = [{}, { size = "large" }, { size = "small" }]
}
on_failure "crash_loop" {
  class    = "requeue"
  attempts = 2
}
`+coreStage))
	equal(t, []any{template.Name, template.Repair, template.RepairAttempts}, []any{"shop", true, 0})
	equal(t, string(template.ManticoreOptions), `{"ports":[1,2],"tls":null}`)
	equal(t, string(encodeJSON(template.Pool)), `{"Size":2,"Max":5,"Inputs":[{"size":"small"},{"size":"large"}]}`)
	equal(t, template.OnFailure, map[string]failure.Rule{failure.CrashLoop: {Class: failure.Requeue, Attempts: 2}})
}

func TestATemplateOverALimitIsRefused(t *testing.T) {
	var stages strings.Builder
	for i := range maxStages + 1 {
		fmt.Fprintf(&stages, "stage \"x\" \"s%d\" {}\n", i)
	}
	output := func(expr string) Source { return shop(`output "a" { value = ` + expr + ` }`) }
	refused(t, shop(stages.String()), "usher.hcl:65:", "limit of 64 stages")
	refused(t, named("shop", coreStage, "big", strings.Repeat("x", MaxSize)), "big:", "limit of 1 MiB")
	refused(t, output(strings.Repeat("[", 20_000)), "limit of 64 levels")
	refused(t, output(strings.Repeat(`"${`, 1000)), "limit of 64 levels")
	refused(t, output(strings.Repeat("!", 20_000)+"true"), "operators")
	refused(t, output("1e999999999"), "too large")
	refused(t, named("shop", coreStage, "../x", ""), "not a path within")
	refused(t, loose("job.json", `{"a":`+strings.Repeat("[", 20_000)), "limit of 64 levels")
}

func TestShapeCountsOnlyWhatChangesRoomOrWhichStagesRun(t *testing.T) {
	template := mustLoad(t, shop(`
input "memory" { default = 64 }
input "title" { default = "" }
input "shown" { default = "" }
input "extra" { default = false }
input "quota" { default = 1 }
stage "database" "db" {
  when  = input.extra
  quota = input.quota
}
output "shown" { value = input.shown }
`+webStage(`vars = { memory = input.memory, addr = "${input.title}${request.owner}${request.id}" }`)))
	usual := template.Shape(bind(t, template, `{}`), "ana")
	for given, same := range map[string]bool{
		`{"title": "x", "shown": "y", "memory": "64.0"}`: true,
		`{"memory": 65}`: false, `{"extra": true}`: false, `{"quota": 2}`: false,
	} {
		if got := template.Shape(bind(t, template, given), "bo"); (got == usual) != same {
			t.Errorf("%s: shape %s beside %s", given, got, usual)
		}
	}

	byOwner := mustLoad(t, shop(webStage(`vars = { memory = length(request.owner) }`)))
	if byOwner.Shape(nil, "ana") == byOwner.Shape(nil, "bo") {
		t.Error("the shape must follow the owner")
	}
}

func TestShapeFollowsVariablesThroughAJobFile(t *testing.T) {
	for body, counts := range map[string]bool{
		`group "g" { count = local.b }`:                         true,
		`constraint { value = var.x }`:                          true,
		`namespace = var.x`:                                     true,
		`dynamic "group" { for_each = var.x }`:                  true,
		"service {\nconnect {\nresources { cpu = var.x }\n}\n}": true,
		`meta { a = local.b }`:                                  false,
		`env { count = var.x }`:                                 false,
		`dynamic "template" { for_each = var.x }`:               false,
		"service {\ncheck { path = var.x }\n}":                  false,
	} {
		template := mustLoad(t, loose("job.hcl", "variable \"x\" {}\nlocals {\na = var.x\nb = local.a\n}\njob \"j\" {\n"+body+"\n}"))
		equal(t, fmt.Sprint(body, len(template.shape.inputs) == 1), fmt.Sprint(body, counts))
	}
}
