package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func graphCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "graph",
		Short: "Show which requests use which others' outputs",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var graph wire.Graph
			if err := a.client.Get(cmd.Context(), "/graph", nil, &graph); err != nil {
				return err
			}
			return a.show(graph, func() { printGraph(a, graph) })
		},
	}
}

func printGraph(a *app, graph wire.Graph) {
	if len(graph.Edges) == 0 {
		a.note("No request depends on another.")
		return
	}
	nodes := map[string]wire.GraphNode{}
	for _, node := range graph.Nodes {
		nodes[node.ID] = node
	}
	t := a.table("REQUEST", "OWNER", "TEMPLATE", "STAGE", "DEPENDS ON", "OF", "STATE")
	for _, edge := range graph.Edges {
		from, on := nodes[edge.Request], nodes[edge.On]
		t.row(from.ID, from.Owner, from.Template, edge.Stage, cmp.Or(on.Name, on.ID), on.Owner, on.State)
	}
	t.flush()
}

func templateGraphCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "graph PATH|TEMPLATE",
		Short: "Print a template's stages as a Mermaid flowchart",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ref, files, err := templateArgument(args[0], "")
			if err != nil {
				return err
			}
			// Only a stored template, or one with imports, needs the server.
			var chart wire.Chart
			if template, err := templates.Load(files.Source(ref)); err == nil {
				chart.Mermaid = plan.Mermaid(template)
			} else if err := a.client.Post(cmd.Context(), templatePath(ref, "graph"), files, &chart); err != nil {
				return err
			}
			return a.show(chart, func() { a.say("%s", strings.TrimSpace(chart.Mermaid)) })
		},
	}
}
