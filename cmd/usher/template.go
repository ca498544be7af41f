package main

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func templateCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "template",
		Short: "Write, push and version templates",
		Long: `Write, push and version templates. A PATH is a folder with usher.hcl, or one Nomad
job file. A TEMPLATE is NAME, NAME:REVISION or NAME:TAG.`,
	}
	command.AddCommand(
		templateInitCommand(a), templateCheckCommand(a), templateRenderCommand(a), templateGraphCommand(a), templatePushCommand(a),
		templateListCommand(a), templateShowCommand(a), templateMergedCommand(a), templateImportersCommand(a),
		templateLogCommand(a), templateDiffCommand(a), templatePullCommand(a),
		templateTagCommand(a), templateUntagCommand(a), templateRollbackCommand(a), templateRetractCommand(a),
		templateSyncCommand(a), templateArchiveCommand(a), templateRestoreCommand(a),
	)
	return command
}

func templatePath(ref string, rest ...string) string {
	return client.Path(append([]string{"templates", ref}, rest...)...)
}

func templateListCommand(a *app) *cobra.Command {
	var archived bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List the templates",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list wire.Templates
			if err := a.client.Get(cmd.Context(), "/templates", url.Values{"archived": {ifSet(archived)}}, &list); err != nil {
				return err
			}
			return a.show(list, func() {
				if list.Total == 0 && archived {
					a.note("No template is archived.")
					return
				}
				if list.Total == 0 {
					a.note(`There are no templates yet. "usher template init" writes one, and "usher template push" stores it.`)
					return
				}
				t := a.table("NAME", "LATEST", "TAGS", "DESCRIPTION")
				for _, item := range list.Items {
					if item.Unavailable != "" {
						item.Description = strings.TrimSpace(item.Description + " (" + item.Unavailable + ")")
					}
					t.row(item.Name, item.Revision, tagList(item.Tags), item.Description)
				}
				t.flush()
			})
		},
	}
	command.Flags().BoolVar(&archived, "archived", false, "list those that are archived")
	return command
}

func tagList(tags map[string]int) string {
	var list []string
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		if tag != templates.Latest {
			list = append(list, fmt.Sprintf("%s=%d", tag, tags[tag]))
		}
	}
	return strings.Join(list, ",")
}

func templateShowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "show TEMPLATE",
		Short: "Show a template's inputs, stages and outputs",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var template wire.Template
			if err := a.client.Get(cmd.Context(), templatePath(args[0]), nil, &template); err != nil {
				return err
			}
			return a.show(template, func() { printTemplate(a, template) })
		},
	}
}

func printTemplate(a *app, template wire.Template) {
	a.say("%s", strings.TrimSpace(fmt.Sprintf("%s:%d  %s", template.Name, template.Revision, template.Description)))
	if template.Archived {
		a.say("Archived: it takes no new requests")
	}
	if template.Retracted != "" {
		a.say("Retracted: %s", template.Retracted)
	}
	if len(template.Imports) > 0 {
		a.say("Imports %s", strings.Join(template.Imports, ", "))
	}
	printSection(a, template.Inputs, []any{"INPUT", "TYPE", "DEFAULT", "TAKES", "DESCRIPTION"}, func(in *templates.Input) []any {
		fallback := string(in.Default)
		if in.Required {
			fallback = "(required)"
		}
		return []any{in.Name, in.Type, fallback, inputRules(in), in.Description}
	})
	printSection(a, template.Stages, []any{"STAGE", "KIND", "AFTER"}, func(stage wire.TemplateStage) []any {
		return []any{stage.Name, stage.Kind, strings.Join(stage.Parents, ",")}
	})
	printSection(a, template.Outputs, []any{"OUTPUT", "DESCRIPTION"}, func(output wire.TemplateOutput) []any {
		return []any{output.Name, output.Description}
	})
}

func printSection[T any](a *app, items []T, headings []any, cells func(T) []any) {
	if len(items) == 0 {
		return
	}
	a.say("")
	t := a.table(headings...)
	for _, item := range items {
		t.row(cells(item)...)
	}
	t.flush()
}

func inputRules(in *templates.Input) string {
	var rules []string
	for _, option := range in.Options {
		rules = append(rules, string(option))
	}
	if in.Pattern != "" {
		rules = append(rules, in.Pattern)
	}
	if in.Min != nil {
		rules = append(rules, fmt.Sprint("min ", *in.Min))
	}
	if in.Max != nil {
		rules = append(rules, fmt.Sprint("max ", *in.Max))
	}
	return strings.Join(rules, ", ")
}

func templateMergedCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "merged TEMPLATE",
		Short: "Show a template merged with its imports, with each value's origin",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var merged wire.MergedTemplate
			if err := a.client.Get(cmd.Context(), templatePath(args[0], "merged"), nil, &merged); err != nil {
				return err
			}
			return a.show(merged, func() {
				a.say("# %s", strings.Join(merged.Pins, " "))
				for _, block := range merged.Blocks {
					a.say("\n%s {", block.Header)
					t := a.table()
					for _, v := range block.Values {
						t.row("  "+v.Key, "= "+strings.Join(strings.Fields(v.Expression), " "), fmt.Sprintf("# %s %s:%d", v.Origin, v.File, v.Line))
					}
					t.flush()
					a.say("}")
				}
			})
		},
	}
}

func templateImportersCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "importers NAME",
		Short: "List the tagged revisions that import a template",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var importers wire.TemplateImporters
			if err := a.client.Get(cmd.Context(), templatePath(args[0], "importers"), nil, &importers); err != nil {
				return err
			}
			return a.show(importers, func() {
				if importers.Total == 0 {
					a.note("No tagged revision imports %s.", args[0])
					return
				}
				t := a.table("TEMPLATE", "TAGS", "IMPORTS", "GETS", "NOTE")
				for _, item := range importers.Items {
					note := item.Broken
					if note == "" && item.Indirect {
						note = "through another import"
					}
					t.row(fmt.Sprintf("%s:%d", item.Name, item.Revision), strings.Join(item.Tags, ","), item.Import, item.Resolved, note)
				}
				t.flush()
			})
		},
	}
}
