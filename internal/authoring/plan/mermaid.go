package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usherq/usher/templates"
)

// Mermaid draws a template's stages as a flowchart. An arrow is labelled with
// the outputs that pass along it, and a dotted one is taken on failure.
func Mermaid(template *templates.Template) string {
	var chart strings.Builder
	chart.WriteString("flowchart TD\n")
	// A stage may be called "end" or "graph", which Mermaid keeps for itself.
	nodes := map[string]string{}
	for i, stage := range template.Stages {
		nodes[stage.Name] = fmt.Sprint("s", i+1)
		fmt.Fprintf(&chart, "    %s[%s]\n", nodes[stage.Name], label(stage.Name+" ("+stage.Kind+")"))
	}
	for _, stage := range template.Stages {
		for _, parent := range stage.Parents {
			fmt.Fprintf(&chart, "    %s %s %s\n", nodes[parent], arrow(stage, parent), nodes[stage.Name])
		}
	}
	return chart.String()
}

func arrow(stage *templates.Stage, parent string) string {
	if slices.Contains(stage.OnFailureOf, parent) {
		return `-.->|"on failure"|`
	}
	var passed []string
	for _, reference := range stage.References {
		if reference.Stage == parent && len(reference.Path) > 0 {
			passed = append(passed, strings.Join(reference.Path, "."))
		}
	}
	if len(passed) == 0 {
		return "-->"
	}
	slices.Sort(passed)
	return "-->|" + label(strings.Join(slices.Compact(passed), ", ")) + "|"
}

var labelEscapes = strings.NewReplacer("#", "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "`", "#96;", "\n", " ")

func label(text string) string { return `"` + labelEscapes.Replace(text) + `"` }
