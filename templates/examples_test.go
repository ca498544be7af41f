package templates

import "testing"

func TestEveryExampleLoadsAndEvaluates(t *testing.T) {
	sources := append(Examples(), Starter("My Shop"))
	if len(sources) < 2 {
		t.Fatal("no example is embedded")
	}
	for _, source := range sources {
		template, err := Load(source)
		if err != nil {
			t.Fatalf("%s: %v", source.Name, err)
		}
		if len(template.Warnings) > 0 {
			t.Errorf("%s draws warnings: %q", source.Name, template.Warnings)
		}
		for _, stage := range template.Stages {
			if _, err := template.Evaluate(stage.Name, Scope{Inputs: template.SampleInputs()}); err != nil {
				t.Errorf("%s: %v", source.Name, err)
			}
		}
	}
}
