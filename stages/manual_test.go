package stages

import (
	"flag"
	"os"
	"regexp"
	"testing"
)

var update = flag.Bool("update", false, "redraw the diagrams in docs/concepts.md")

func TestManualShowsTheTablesAsTheyAre(t *testing.T) {
	const path = "../docs/concepts.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	machines := []Machine{RequestMachine(), StageMachine()}
	drawn := regexp.MustCompile("(?s)```mermaid\n.*?```").ReplaceAllFunc(page, func([]byte) []byte {
		defer func() { machines = machines[1:] }()
		return []byte("```mermaid\n" + machines[0].Mermaid() + "```")
	})
	if *update {
		page, err = drawn, os.WriteFile(path, drawn, 0o600)
	}
	if err != nil || len(machines) > 0 || string(page) != string(drawn) {
		t.Errorf("%s is out of date (%v); run: go test ./stages -update", path, err)
	}
}
