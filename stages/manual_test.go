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
	b.WriteString("stateDiagram-v2\n    [*] --> waiting\n")
	for _, move := range m.table.Moves() {
		for _, from := range move.From {
			fmt.Fprintf(&b, "    %s --> %s: %s\n", from, move.To, move.On)
		}
	}
	return b.String()
}
