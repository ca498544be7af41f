package templates

import (
	"fmt"
	"testing"
)

func parameterized(block string) string {
	return job("type = \"batch\"\nparameterized {\n" + block + "\n}")
}

func inputsOf(template *Template) (names []string) {
	for _, in := range template.Inputs {
		names = append(names, fmt.Sprint(in.Name, map[bool]string{true: "!"}[in.Required]))
	}
	return names
}

func TestAParameterizedJobsMetaKeysAndPayloadBecomeInputs(t *testing.T) {
	for text, want := range map[string][]string{
		parameterized(``):                      {"payload"},
		parameterized(`payload = "forbidden"`): nil,
		parameterized("payload = \"required\"\nmeta_required = [\"a\", \"b.c\"]\nmeta_optional = [\"d\"]"):                          {"a!", "b.c!", "d", "payload!"},
		"variable \"a\" { default = \"x\" }\n" + parameterized(`meta_required = ["a", "payload"]`):                                  {"a!", "payload!", "dispatch_payload", "var_a"},
		"variables { k = \"a\" }\nlocals { keys = [var.k] }\n" + parameterized(`meta_optional = local.keys`):                        {"a", "payload", "k"},
		`{"ID": "a", "ParameterizedJob": {"Payload": "required", "MetaRequired": ["a"], "MetaOptional": null}, "TaskGroups": [{}]}`: {"a!", "payload!"},
	} {
		equal(t, inputsOf(mustLoad(t, loose("app.nomad", text))), want)
	}
	refused(t, loose("app.nomad", "variable \"keys\" {}\n"+parameterized(`meta_required = var.keys`)), "app.nomad:5:", "meta_required", "known at push")
}

func TestDispatchesOfOneJobHaveOneShapeAndAPayloadMayHoldAnyText(t *testing.T) {
	template := mustLoad(t, loose("app.nomad", parameterized("payload = \"required\"\nmeta_required = [\"b.c\"]")))
	one := bind(t, template, `{"b.c": 7, "payload": "${HOME} {{ env }} %{"}`)
	config := evaluate(t, template, "main", Scope{Inputs: one}).Config
	equal(t, []string{field(config, "meta"), field(config, "payload")}, []string{`{"b.c":"7"}`, `"${HOME} {{ env }} %{"`})
	equal(t, template.Shape(one, "ana"), template.Shape(bind(t, template, `{"b.c": "8", "payload": "x"}`), "bo"))

	_, err := template.Bind(fieldsOf([]byte(`{"b.c": "${HOME}", "payload": "x"}`)))
	says(t, err, `input "b.c"`, "Nomad would expand")
	_, err = template.Bind(fieldsOf([]byte(`{"b.c": "", "payload": ""}`)))
	says(t, err, `input "payload"`, "at least 1")
}

func TestAPayloadThatGoesElsewhereTooIsCheckedLikeAnyText(t *testing.T) {
	for _, rest := range []string{
		"meta = { a = input.text }\n}",
		"meta = { a = jsonencode(input) }\n}",
		"}\noutput \"echo\" { value = input.text }",
	} {
		text := "template \"app\" {}\ninput \"text\" {}\nstage \"job\" \"main\" {\nfile = \"app.nomad\"\npayload = input.text\n" + rest
		_, err := mustLoad(t, named("app", text, "app.nomad", parameterized(""))).Bind(fieldsOf([]byte(`{"text": "{{ x }}"}`)))
		says(t, err, "Nomad would expand")
	}
}
