package templates

import (
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestEveryExampleLoadsAndEvaluates(t *testing.T) {
	sources := append(Examples(), Starter("My Shop"))
	if len(sources) < 2 {
		t.Fatal("no example is embedded")
	}
	store := NewStore(teststack.Redis(t), "{test}:")
	for _, source := range sources {
		if _, err := store.Push(t.Context(), source, PushOptions{}); err != nil {
			t.Fatalf("%s: %v", source.Name, err)
		}
		template, err := store.Resolve(t.Context(), source.Name)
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
