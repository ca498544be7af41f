package templates

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/failure"
)

func served(address string) Outcome {
	return Outcome{Outputs: map[string]any{"services": map[string]any{"http": map[string]any{"address": address}}}}
}

func TestAStageGetsItsParentsOutputs(t *testing.T) {
	template := mustLoad(t, shop(coreStage+webStage(`timeout = "1m"
health_timeout = "30s"
pull_timeout = null
vars = { addr = "${request.owner}@${stage.core.services.http.address}", memory = null }`)))
	instance := evaluate(t, template, "web", Scope{RequestID: "r1", Owner: "ana", Stages: map[string]Outcome{"core": served("10.0.0.7:80")}})
	want := json.RawMessage(`{"file":"web.hcl","health_timeout":"30s","source":` + string(encodeJSON(webJob)) + `,"vars":{"addr":"ana@10.0.0.7:80"}}`)
	equal(t, instance, Instance{Enabled: true, Config: want, Masked: want})
}

func TestWhatIsNotKnownYetGetsAPlaceholderOfTheRightType(t *testing.T) {
	for vars, want := range map[string]string{
		`addr = stage.core.services.http.address`:                 `{"addr":"placeholder.invalid:1"}`,
		`addr = stage.core.services.http.port + 1`:                `{"addr":2}`,
		`addr = "u-${request.id}"`:                                `{"addr":"u-placeholder"}`,
		`addr = stage.db.url`:                                     `{"addr":"http://placeholder.invalid:1"}`,
		`addr = "x${jsondecode(stage.db.body).name}"`:             `{"addr":"1"}`,
		`peers = stage.core.services.http.instances[*].host`:      `{"peers":["placeholder.invalid"]}`,
		`peers = [for s in values(stage.core.services) : s.name]`: `{"peers":["http"]}`,
		`peers = stage.db.replicas`:                               `{"peers":["1"]}`,
	} {
		template := mustLoad(t, shop(coreStage+"stage \"x\" \"db\" {}\n"+webStage("vars = { "+vars+" }")))
		instance := evaluate(t, template, "web", Scope{})
		equal(t, []any{field(instance.Config, "vars"), instance.Provisional}, []any{want, true})
	}
}

const branches = `
input "cache" { default = false }
stage "x" "cache" { when = input.cache }
stage "x" "first" {}
stage "x" "second" { on_failure_of = [stage.first] }
stage "x" "app" {
  url = try(stage.first.url, stage.second.url)
  why = stage.first.failure
}
stage "x" "careless" { url = stage.cache.url }
stage "x" "undecided" { when = stage.first.url == "a" }
output "cache" { value = stage.cache.url }
output "url" { value = stage.app.url }`

func TestConditionsDecideWhichStagesRun(t *testing.T) {
	template := mustLoad(t, shop(branches))
	worked, failed := Outcome{Outputs: map[string]any{"url": "b"}}, Outcome{Failed: true}
	for _, c := range []struct {
		stage, inputs string
		stages        map[string]Outcome
		want          bool
	}{
		{"cache", `{}`, nil, false},
		{"cache", `{"cache": true}`, nil, true},
		{"second", `{}`, nil, true},
		{"second", `{}`, map[string]Outcome{"first": worked}, false},
		{"second", `{}`, map[string]Outcome{"first": failed}, true},
		{"undecided", `{}`, nil, true},
		{"undecided", `{}`, map[string]Outcome{"first": worked}, false},
	} {
		if got := evaluate(t, template, c.stage, Scope{Inputs: bind(t, template, c.inputs), Stages: c.stages}); got.Enabled != c.want {
			t.Errorf("%+v: got %v", c, got.Enabled)
		}
	}
}

func TestASkippedOrFailedStageHasNoOutputs(t *testing.T) {
	template := mustLoad(t, shop(branches))
	scope := Scope{Stages: map[string]Outcome{
		"cache":  {Skipped: true},
		"first":  {Failed: true, Failure: "it broke", Outputs: map[string]any{"url": "a"}},
		"second": {Outputs: map[string]any{"url": "b"}},
		"app":    {Outputs: map[string]any{"url": "c"}},
	}}
	equal(t, string(evaluate(t, template, "app", scope).Config), `{"url":"b","why":"it broke"}`)
	outputs, err := template.Outputs(scope)
	equal(t, err, nil)
	equal(t, outputs.Values, map[string]any{"url": "c"})

	_, err = template.Evaluate("careless", scope)
	says(t, err, "usher.hcl:10:", `stage "cache" was skipped`, "try(")
	if f, ok := errors.AsType[*failure.Failure](err); !ok || f.Reason != failure.InvalidConfig || f.Stage != "careless" {
		t.Errorf("got %#v", err)
	}
}

// configOf evaluates an expression beside a sensitive input and output.
func configOf(t *testing.T, expr string) (Instance, error) {
	t.Helper()
	template := mustLoad(t, shop(`
input "token" {
  default   = "hunter2"
  sensitive = true
}
stage "x" "db" {}
stage "x" "app" { v = `+expr+` }`))
	db := Outcome{Outputs: map[string]any{"user": "app", "login": map[string]any{"pin": 4711}}, Sensitive: []string{"login"}}
	return template.Evaluate("app", Scope{Stages: map[string]Outcome{"db": db}})
}

func TestWhatIsDerivedFromASecretIsMasked(t *testing.T) {
	for expr, want := range map[string]string{
		`{ a = stage.db.user, b = "x:${input.token}" }`: `{"a":"app","b":"(sensitive)"}`,
		`merge({ a = 1 }, { b = input.token })`:         `{"a":1,"b":"(sensitive)"}`,
		`[for c in ["a"] : upper(input.token)]`:         `["(sensitive)"]`,
		`stage.db.login.pin + 1`:                        `"(sensitive)"`,
		`stage.db.login[*].pin`:                         `"(sensitive)"`,
		`base64encode(input.token)`:                     `"(sensitive)"`,
		`jsonencode(stage.db)`:                          `"(sensitive)"`,
		`split("t", input.token)[0]`:                    `"(sensitive)"`,
		`format("%v", [input.token])`:                   `"(sensitive)"`,
		`input.token == "x" ? "a" : "b"`:                `"(sensitive)"`,
		`{ (input.token) = 1 }`:                         `"(sensitive)"`,
		`{ for k in [input.token] : k => 1 }`:           `"(sensitive)"`,
		`zipmap([input.token], [1])`:                    `"(sensitive)"`,
		`try(input.token, "")`:                          `"(sensitive)"`,
		`"%{ for c in [input.token] }${c}%{ endfor }"`:  `"(sensitive)"`,
		`sensitive("x")`:                                `"(sensitive)"`,
	} {
		instance, err := configOf(t, expr)
		if got := field(instance.Masked, "v"); err != nil || got != want || len(instance.Secrets) == 0 {
			t.Errorf("%s: got %s with secrets %q, %v", expr, got, instance.Secrets, err)
		}
	}
}

func TestAnErrorDoesNotRepeatASecret(t *testing.T) {
	for _, expr := range []string{
		`tonumber(input.token)`, `tonumber(upper(input.token))`, `regex("(${upper(input.token)}", "")`,
		`format("%d", upper(input.token))`, `{ a = 1 }[upper(input.token)]`, `try(tobool(upper(input.token)))`,
		`{ for k in [upper(input.token), upper(input.token)] : k => 1 }`,
		`[for k in split(",", upper(input.token)) : tonumber(k)]`,
		`[for k in split(",", upper(input.token)) : { a = 1 }[k]]`,
	} {
		if _, err := configOf(t, expr); err == nil || strings.Contains(strings.ToLower(err.Error()), "hunter2") {
			t.Errorf("%s: got %v", expr, err)
		}
	}
}

func TestOutputsSayWhichAreSensitive(t *testing.T) {
	template := mustLoad(t, shop(`
stage "secret" "key" {}
output "open" { value = 1 }
output "derived" { value = { url = "redis://:${stage.key.current}@h", port = 6379 } }
output "declared" {
  value     = request.id
  sensitive = true
}`))
	key := Outcome{Outputs: map[string]any{"current": "pw"}, Sensitive: []string{"current"}}
	outputs, err := template.Outputs(Scope{RequestID: "r1", Stages: map[string]Outcome{"key": key}})
	equal(t, err, nil)
	equal(t, outputs.Sensitive, []string{"derived", "declared"})
	equal(t, outputs.Secrets, []string{"r1", "redis://:pw@h"})
	equal(t, template.PersonalOutputs(), true)
}

func TestFunctionsGiveWhatTheirNamesakesDo(t *testing.T) {
	for expr, want := range map[string]string{
		`format("%s-%03d", "a", 7)`:                          `"a-007"`,
		`join(",", [for n in range(3) : n * 2])`:             `"0,2,4"`,
		`regex_replace(lower("A b_C"), "[^a-z]+", "-")`:      `"a-b-c"`,
		`[length("añb"), length({ a = 1 }), length([1, 2])]`: `[3,1,2]`,
		`lookup({ small = 64 }, "large", 512)`:               `512`,
		`jsondecode(base64decode(base64encode("[0.1]")))`:    `[0.1]`,
		`[urlencode("a b&"), substr(sha256(""), 0, 4)]`:      `["a+b%26","e3b0"]`,
		`[can(regex("^a", "b")), startswith("ab", "a")]`:     `[false,true]`,
		`distinct(["b", "a", "b"])`:                          `["b","a"]`,
		`coalesce(null, "x")`:                                `"x"`,
		`max([1, "3"]...)`:                                   `3`,
		`{ "a${1}" = 1, null = 2, (upper("b")) = 3 }`:        `{"B":3,"a1":1,"null":2}`,
		`1 / 3 > 0.3 && "12e3456" == "12e3456"`:              `true`,
		`1 / 3`:                                              `0.3333333333333333`,
		`0.1 + 0.2`:                                          `0.3`,
	} {
		if instance, err := configOf(t, expr); err != nil || field(instance.Config, "v") != want {
			t.Errorf("%s: got %s, %v", expr, instance.Config, err)
		}
	}
}

// nested wraps an expression of x in itself, as a chain of assignments would.
func nested(start, step string, times int) string {
	return strings.Repeat("[for x in ", times) + "[" + start + "]" + strings.Repeat(" : "+step+"]", times)
}

var costlyExpressions = []string{
	`[for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 0]]]`,
	`try([for a in range(1000) : [for b in range(1000) : try(nothing(), 0)]], 0)`,
	`"%{ for a in range(999) }%{ for b in range(999) }x%{ endfor }%{ endfor }"`,
	nested(`"ab"`, `"${x}${x}"`, 50),
	nested(`1`, `[x, x]`, 50),
	nested(`1`, `true ? null : [x, x]`, 50),
	nested(`9`, `x * x`, 50),
	nested(`"aaaaaaaaaa"`, `replace(x, "a", x)`, 5),
	nested(`"aaaaaaaaaa"`, `join(x, split("", x))`, 5),
	nested(`"aaaaaaaaaa"`, `regex_replace(x, "", x)`, 5),
	`format("%999999999d", 1)`,
	`format("%d", "1e99999999")`,
	`"1e999999999" + 1`,
	`floor("1e999999999")`,
	`jsondecode("1e999999999")`,
	`"${1 / 0}"`,
}

func TestAnExpressionCannotTakeUnboundedTimeOrMemory(t *testing.T) {
	for _, expr := range costlyExpressions {
		_, err := configOf(t, strings.ReplaceAll(expr, "nothing()", "[][0]"))
		if text := fmt.Sprint(err); !strings.Contains(text, "limit") && !strings.Contains(text, "too large") {
			t.Errorf("%s: got %v", clip(expr), err)
		}
	}
}

func TestOneTemplateServesManyRequestsAtOnce(t *testing.T) {
	template := mustLoad(t, shop(`stage "x" "app" { v = [{ id = request.id }][*].id }`))
	var requests sync.WaitGroup
	for i := range 50 {
		requests.Go(func() {
			instance, err := template.Evaluate("app", Scope{RequestID: fmt.Sprint(i)})
			equal(t, []any{string(instance.Config), err}, []any{fmt.Sprintf(`{"v":["%d"]}`, i), nil})
		})
	}
	requests.Wait()
}
