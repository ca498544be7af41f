package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const everyInput = coreStage + `
input "name" {
  type        = string
  pattern     = "[a-z][a-z0-9-]*"
  min         = 3
  max         = 8
  description = "Shown in the title"
}
input "size" {
  default = "small"
  options = ["small", "large"]
}
input "count" {
  type    = number
  default = 1
  min     = 1
  max     = 5
}
input "debug" { default = false }
input "note" { default = "on $${node.unique.name}" }
input "zones" {
  type    = set(string)
  default = []
  options = ["a", "b"]
}
input "db" {
  type    = object({ host = string, port = optional(number, 5432) })
  default = null
}
input "free" { default = {} }
input "token" {
  default   = "hunter2"
  sensitive = true
}`

func TestInputsAreTakenAsPeopleSendThem(t *testing.T) {
	template := mustLoad(t, shop(everyInput))
	for _, c := range []struct{ name, given, want string }{
		{"count", `"3"`, `3`},
		{"count", `" 3.0 "`, `3`},
		{"count", `null`, `1`},
		{"debug", `"true"`, `true`},
		{"debug", `"False"`, `false`},
		{"note", `1.10`, `"1.10"`},
		{"note", `"on ${node.unique.name}"`, `"on ${node.unique.name}"`},
		{"note", `"\"a\" \\n\n<é> 日本 $5 100% {x} }}"`, `"\"a\" \\n\n<é> 日本 $5 100% {x} }}"`},
		{"zones", `["b", "a", "b"]`, `["a","b"]`},
		{"zones", `"[\"a\"]"`, `["a"]`},
		{"free", `"{\"a\": 1}"`, `{"a":1}`},
		{"db", `{"host": "h"}`, `{"host":"h","port":5432}`},
		{"db", `{"port": "1", "host": "h"}`, `{"host":"h","port":1}`},
		{"free", `{"b": [9007199254740993, null], "a": 0.1}`, `{"a":0.1,"b":[9007199254740993,null]}`},
	} {
		bound := bind(t, template, `{"name": "abc", "`+c.name+`": `+c.given+`}`)
		equal(t, field(bound, c.name), c.want)
		equal(t, string(bind(t, template, string(bound))), string(bound))
	}
}

func TestAnOptionIsSuggestedOnlyForWhatLooksMisspelt(t *testing.T) {
	_, err := mustLoad(t, shop(everyInput)).Bind(map[string]json.RawMessage{"name": []byte(`"abc"`), "size": []byte(`"huge"`)})
	if says(t, err, "must be one of"); strings.Contains(err.Error(), "did you mean") {
		t.Error(err)
	}
}

func TestAWrongInputIsRefusedByName(t *testing.T) {
	template := mustLoad(t, shop(everyInput))
	for _, c := range []struct{ name, given, field, says string }{
		{"name", `null`, "name", "is required (string: Shown in the title)"},
		{"namw", `"abc"`, "namw", `did you mean "name"?`},
		{"name", `"abc; rm"`, "name", "must match the pattern"},
		{"name", `"ab"`, "name", "at least 3 characters"},
		{"name", `["abc"]`, "name", "must be a string"},
		{"size", `"lareg"`, "size", `one of "small", "large"; did you mean "large"?`},
		{"count", `"three"`, "count", "must be a number"},
		{"count", `"1,5"`, "count", "must be a number"},
		{"count", `"Inf"`, "count", "must be a number"},
		{"count", `true`, "count", "must be a number"},
		{"count", `6`, "count", "at most 5"},
		{"count", `1e99999999`, "count", "too large"},
		{"debug", `"yes"`, "debug", "true or false"},
		{"zones", `["c"]`, "zones", "must be one of"},
		{"zones", `"a"`, "zones", "must be a list"},
		{"db", `{"hots": "h"}`, "db", `did you mean "host"?`},
		{"db", `{}`, "db", `does not fit its type: attribute "host" is required`},
		{"db", `{"host": "h", "port": "x"}`, "db.port", "must be a number"},
		{"free", `{"a": 1, "a": 2}`, "free", "given twice"},
		{"free", "[" + strings.Repeat("0,", maxInputValues) + "0]", "free", "limit"},
		{"note", `"${NOMAD_TOKEN}"`, "note", `"${"`},
		{"note", `"%{ if x }"`, "note", `"%{"`},
		{"note", `"a\u0000"`, "note", "NUL"},
		{"free", `{"a": ["{{ key \"x\" }}"]}`, "free.a[0]", `"{{"`},
		{"free", `{"${x}": 1}`, "free", `"${"`},
		{"free", `["$", "{NOMAD_TOKEN}"]`, "free[1]", "side by side"},
		{"token", `"(sensitive)"`, "token", "stands in"},
	} {
		given := map[string]json.RawMessage{"name": []byte(`"abc"`)}
		given[c.name] = []byte(c.given)
		_, err := template.Bind(given)
		says(t, err, `"`+c.field+`"`, c.says)
		if refusal, ok := errors.AsType[*InputError](err); !ok || refusal.Field != c.field {
			t.Errorf("%s: got %#v", c.field, err)
		}
	}
}

func TestAJobsOwnDelimiterIsRefusedInAnInput(t *testing.T) {
	template := mustLoad(t, loose("job.hcl", "variable \"v\" {}\n"+job("template {\nleft_delimiter = \"[[\"\ndata = \"v=${var.v}\"\n}")))
	_, err := template.Bind(fieldsOf([]byte(`{"v": "[[ env 1 ]]"}`)))
	says(t, err, `input "v" contains "[["`)
}

func TestAnOwnersNameIsCheckedLikeAnInput(t *testing.T) {
	says(t, CheckText("owner", "${node.unique.id}"), `owner contains "${"`)
	equal(t, CheckText("owner", `Zoë "Z" O'Neil\$`), nil)
}

func TestSensitiveInputsAreNeverShown(t *testing.T) {
	template := mustLoad(t, shop(everyInput))
	bound := bind(t, template, `{"name": "abc"}`)
	equal(t, template.Secrets(bound), []string{"hunter2"})
	equal(t, field(template.MaskInputs(bound), "token"), `"(sensitive)"`)
	for _, shown := range []any{template.MaskInputs(bound), template.Inputs, template.Schema(), template.Merged()} {
		if text := encodeJSON(shown); bytes.Contains(text, []byte("hunter2")) {
			t.Errorf("the default is in %s", text)
		}
	}
}

func TestTheSchemaAgreesWithBind(t *testing.T) {
	template := mustLoad(t, shop(everyInput))
	decode := func(text []byte) any {
		decoded, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		equal(t, err, nil)
		return decoded
	}
	compiler := jsonschema.NewCompiler()
	equal(t, compiler.AddResource("inputs.json", decode(template.Schema())), nil)
	schema := compiler.MustCompile("inputs.json")
	for _, given := range []string{
		`{}`, `{"name": "abc"}`, `{"name": "abc!"}`, `{"name": "abcdefghi"}`, `{"name": "abc", "other": 1}`,
		`{"name": "abc", "count": 5, "size": "large", "zones": ["a"], "db": {"host": "h"}, "free": [1]}`,
		`{"name": "abc", "count": 0}`, `{"name": "abc", "zones": ["c"]}`, `{"name": "abc", "db": {"port": 1}}`,
	} {
		_, bindErr := template.Bind(fieldsOf([]byte(given)))
		if schemaErr := schema.Validate(decode([]byte(given))); (schemaErr == nil) != (bindErr == nil) {
			t.Errorf("%s: the schema says %v, and Bind %v", given, schemaErr, bindErr)
		}
	}
}

func TestSampleInputsKeepTheRules(t *testing.T) {
	template := mustLoad(t, shop(everyInput+`
input "branch" { pattern = "^(pr|main)-\\d{2,4}$" }
input "ports" {
  type = map(list(number))
  min  = 2
}
input "replicas" {
  type = number
  max  = 3
}
input "person" { type = object({ name = string, admin = bool }) }`))
	equal(t, string(bind(t, template, string(template.SampleInputs()))), string(template.SampleInputs()))
}
