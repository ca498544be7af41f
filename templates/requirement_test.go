package templates

import (
	"encoding/json"
	"testing"
)

func TestAnInputInARequirementStaysAValue(t *testing.T) {
	const quoted = "skåne/x%29%20or%20%28y%3D1%25"
	for expr, want := range map[string]string{
		`["a/${input.where}"]`:                                "a/" + quoted,
		`["a/${lower(input.where)} or b > ${-1.5}"]`:          "a/" + quoted + " or b > -1.5",
		`["a${true ? " or b/${input.where}" : ""}"]`:          "a or b/" + quoted,
		`["a/${true ? input.where : "b"}"]`:                   "a/" + quoted,
		`["a%{ for w in [input.where] } or ${w}%{ endfor }"]`: "a or " + quoted,
		`[for w in [input.where] : "a/${w}"]`:                 "a/" + quoted,
		`[join(" or ", ["a", "b/${input.where}"])]`:           "a or b/" + quoted,
		`[format("a/%s >= %d", input.where, 2)]`:              "a/" + quoted + " >= 2",
		`[input.where]`:                                       "skåne/x) or (y=1%",
	} {
		template, err := Load(named("t", `
input "where" { default = "skåne/x) or (y=1%" }
stage "job" "main" {
  file    = "main.nomad.hcl"
  require = `+expr+`
  prefer  = `+expr+`
}`, "main.nomad.hcl", `job "main" {}`))
		if err != nil {
			t.Fatal(err)
		}
		instance, err := template.Evaluate("main", Scope{Inputs: template.SampleInputs()})
		if err != nil {
			t.Fatal(err)
		}
		var got struct{ Require, Prefer []string }
		if err := json.Unmarshal(instance.Config, &got); err != nil {
			t.Fatal(err)
		}
		equal(t, append(got.Require, got.Prefer...), []string{want, want})
	}
}
