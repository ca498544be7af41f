package templates

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

// FuzzLoad takes usher.hcl and a job file. An empty usher.hcl leaves the job alone.
func FuzzLoad(f *testing.F) {
	for text := range mistakes {
		f.Add(text, webJob)
	}
	for _, text := range []string{baseText, everyInput, branches} {
		f.Add(text, webJob)
	}
	f.Add("", "locals { a = \"x\" }\nvariable \"v\" { default = \"x\" }\n"+job(`a = "${file(local.a)}${file(var.v)}"`))
	f.Add("", `{"Job": {"ID": "a", "TaskGroups": [{"Tasks": [{"Services": [{"PortLabel": "http"}]}], "Volumes": {"v": {}}}]}}`)
	f.Fuzz(func(t *testing.T, usher, job string) {
		source := named("shop", usher, "web.hcl", job, "x", "text")
		if usher == "" {
			delete(source.Files, mainFile)
		}
		exercise(t, source)
	})
}

// FuzzReferences covers both kinds: name:tag, and stage.x.y in an expression.
func FuzzReferences(f *testing.F) {
	for _, text := range []string{
		"shop", "shop:7", "shop:stable", "shop:07", "a:b:c", `stage.core.services.http.address`, `stage["core"].services[input.size]`,
		`"${request.owner}-${input.db.host}"`, `stage.core.services.http.instances[*].port`, `try(stage.db.a[0].b, input.token)`,
		`{ for k, v in input.free : k => upper(v)... if v != null }`, `format("%[1]s %5.2f", input.token, input.count / 3)`,
		`regex_replace(join(",", input.zones), "(a)", "$1")`, `lookup(merge(stage.db, {}), "x", slice(range(3), 1, 2))`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if ref, err := ParseRef(text); err == nil {
			again, err := ParseRef(ref.String())
			if err != nil || again != ref || !strings.HasPrefix(ref.String(), text) {
				t.Errorf("%q was read as %+v, and that as %+v, %v", text, ref, again, err)
			}
		}
		exercise(t, shop(everyInput+"\nstage \"x\" \"db\" {}\n"+webStage("vars = { addr = "+text+"\n}")+"output \"o\" {\nvalue = "+text+"\n}"))
	})
}

// exercise does all that the engine would with a source, if it loads.
func exercise(t *testing.T, source Source) {
	template, err := Load(source)
	if err != nil {
		explained(t, err)
		return
	}
	scope := Scope{Inputs: template.SampleInputs(), Stages: map[string]Outcome{}}
	if !json.Valid(template.Schema()) || len(template.Shape(scope.Inputs, "")) != 12 || len(template.Merged()) == 0 {
		t.Error("the template cannot be described")
	}
	if _, err := template.Bind(fieldsOf(scope.Inputs)); err != nil && !errors.As(err, new(*InputError)) {
		t.Errorf("Bind gave a %T", err)
	}
	for _, stage := range template.Stages {
		for _, parent := range stage.Parents {
			if _, before := scope.Stages[parent]; !before {
				t.Errorf("%s comes before its parent %s", stage.Name, parent)
			}
		}
		for _, scope := range []Scope{{Inputs: scope.Inputs}, scope} {
			if instance, err := template.Evaluate(stage.Name, scope); err != nil {
				explained(t, err)
			} else if instance.Config[0] != '{' || !json.Valid(instance.Masked) {
				t.Errorf("the config is %s", instance.Config)
			}
		}
		scope.Stages[stage.Name] = served("h:1")
	}
	if _, err := template.Outputs(scope); err != nil {
		explained(t, err)
	}
}

func explained(t *testing.T, err error) {
	if refusal, ok := errors.AsType[*Error](err); !ok || len(refusal.Problems) == 0 || refusal.Problems[0].Message == "" {
		t.Errorf("the error names no problem: %#v", err)
	}
}
