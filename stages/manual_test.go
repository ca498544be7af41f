package stages

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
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
		return []byte("```mermaid\n" + machines[0].mermaid() + "```")
	})
	if *update {
		page, err = drawn, os.WriteFile(path, drawn, 0o600)
	}
	if err != nil || len(machines) > 0 || string(page) != string(drawn) {
		t.Errorf("%s is out of date (%v); run: go test ./stages -update", path, err)
	}
}

// mermaid draws the table as a Mermaid state diagram.
func (m Machine) mermaid() string {
	var b strings.Builder
	fmt.Fprintf(&b, "stateDiagram-v2\n    [*] --> %s\n", m.first)
	for _, event := range m.events {
		for _, from := range event.Src {
			fmt.Fprintf(&b, "    %s --> %s: %s\n", from, event.Dst, event.Name)
		}
	}
	return b.String()
}
