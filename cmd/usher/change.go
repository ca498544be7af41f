package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/wire"
)

// changeFlags is the flags of usher change.
type changeFlags struct {
	inputFlags
	waitFlags
	body   wire.Change
	reset  []string
	owner  string
	dryRun bool
}

func changeCommand(a *app) *cobra.Command {
	var c changeFlags
	command := &cobra.Command{
		Use:   "change REQUEST",
		Short: "Give a live request other inputs or another revision",
		Long: `Print the plan for a change, apply it, and wait for the result. Inputs that are not
given keep their values. The command exits with 1 if the change is refused or rolled back.

With --dry-run it only prints the plan, which --plan applies later unless it has gone
stale. A dry run that changes nothing shows drift.`,
		Example: `usher change pr-42 -i size=large
usher change pr-42 --template workshop:stable --dry-run
usher change pr-42 --replace seed`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if c.body.Inputs, err = c.inputs(cmd.InOrStdin()); err != nil {
				return &exitError{exitUsage, err}
			}
			for _, name := range c.reset {
				c.body.Inputs[name] = json.RawMessage("null")
			}
			if len(c.body.Inputs)+len(c.body.Replace) == 0 && c.body.Template+c.body.Plan == "" && !c.dryRun {
				return usageError(cmd, errors.New("say what to change: --input, --template, --replace or --plan; or see drift with --dry-run"))
			}
			return c.run(cmd.Context(), a, args[0])
		},
	}
	c.inputFlags.addTo(command)
	c.waitFlags.addTo(command)
	addOwnerFlag(command, &c.owner)
	flags := command.Flags()
	flags.StringVar(&c.body.Template, "template", "", "the `template` to move to: name, name:revision or name:tag")
	flags.StringArrayVar(&c.reset, "reset", nil, "give this `input` its default again; may be repeated")
	flags.StringArrayVar(&c.body.Replace, "replace", nil, "destroy this `stage` and create it again; may be repeated")
	flags.BoolVar(&c.dryRun, "dry-run", false, "only print the plan")
	flags.StringVar(&c.body.Plan, "plan", "", "apply the plan with this `ID`")
	return command
}

func (c *changeFlags) run(ctx context.Context, a *app, ref string) error {
	call := client.Call{Method: http.MethodPatch, Path: client.Path("job", ref), Body: c.body}
	if c.body.Plan == "" || c.dryRun {
		call.Query = url.Values{"owner": {c.owner}, "dry_run": {"true"}}
		var plan engine.Plan
		if err := a.client.Do(ctx, call, &plan); err != nil {
			return err
		}
		if done, err := c.showPlan(a, ref, plan); done || err != nil {
			return err
		}
	}
	// The edit is sent, and not the plan's ID: that would go stale whenever an
	// earlier change is still being applied.
	call.Query = url.Values{"owner": {c.owner}}
	var r wire.Request
	if err := a.client.Do(ctx, call, &r); err != nil {
		return err
	}
	if c.detach {
		return a.show(r, func() { a.say("%s", r.ID) })
	}
	w := watcher{app: a, request: r, change: r.Change, movesTo: c.body.Template, timeout: c.timeout}
	return w.withHint(w.watch(ctx))
}

// showPlan reports whether the plan is all that the command has to do.
func (c *changeFlags) showPlan(a *app, ref string, plan engine.Plan) (done bool, err error) {
	if c.dryRun || !a.json {
		err = a.show(plan, func() { printPlan(a, plan) })
	}
	switch {
	case plan.Failure != nil:
		return true, fmt.Errorf("the change cannot be made (%s): %w", plan.Failure.Reason, plan.Failure)
	case a.json:
	case c.dryRun && keepsAll(plan.Steps):
		a.note("\nNo stage would change.")
	case c.dryRun:
		a.note("\nTo apply it: usher change %s --plan %s", ref, plan.ID)
	default:
		a.note("")
	}
	return c.dryRun, err
}

func keepsAll(steps []engine.Step) bool {
	return !slices.ContainsFunc(steps, func(step engine.Step) bool { return step.Action != "keep" })
}

func printPlan(a *app, plan engine.Plan) {
	rows := a.table("STAGE", "ACTION", "CHANGES")
	for _, step := range plan.Steps {
		var lines []string
		for _, difference := range step.Changes {
			lines = append(lines, describeDifference(difference))
		}
		for _, task := range step.Tasks {
			lines = append(lines, fmt.Sprintf("needs the approval of %s: %s", strings.Join(task.Groups, " and "), task.Title))
		}
		rows.row(step.Stage, step.Action, cmp.Or(lines...))
		for _, line := range lines[min(1, len(lines)):] {
			rows.row(" ", " ", line)
		}
	}
	rows.flush()
	for _, dependant := range plan.Dependants {
		a.say("Stage %s of request %s is updated if the outputs change.", dependant.Stage, dependant.Request)
	}
}

func describeDifference(d engine.Difference) string {
	shown := func(value any) string {
		if value == nil {
			return "(none)"
		}
		return cmp.Or(asText(value), `""`)
	}
	text := fmt.Sprintf("%s: %s -> %s", d.Field, shown(d.From), shown(d.To))
	if d.From == nil && d.To == nil {
		text = d.Field + " differs"
	}
	if d.Drift {
		text += " (drift)"
	}
	return text
}
