package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func approveCommand(a *app) *cobra.Command {
	return decisionCommand(a, "approve", "Approve a request's open tasks for your groups")
}

func rejectCommand(a *app) *cobra.Command {
	return decisionCommand(a, "reject", "Reject a request's open tasks")
}

func decisionCommand(a *app, verb, summary string) *cobra.Command {
	var decision wire.Decision
	var owner string
	command := &cobra.Command{
		Use:   verb + " REQUEST",
		Short: summary,
		Long: summary + `. The decision is for the tasks as usher approvals
last showed them to you, and is refused if they have changed since. If it has not shown them,
they are printed, and decided as they are now.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			shown, err := loadShownTasks(cmd.Context(), a)
			if err == nil && len(decision.Seen) == 0 {
				decision.Seen, err = shown.seenBefore(cmd.Context(), a, args[0], owner)
			}
			if err != nil {
				return err
			}
			var decided wire.Approvals
			call := client.Call{Method: http.MethodPost, Path: client.Path("approvals", args[0], verb), Query: url.Values{"owner": {owner}}, Body: decision}
			if err := a.client.Do(cmd.Context(), call, &decided); err != nil {
				return err
			}
			shown.forgetDecided(decided.Items)
			return a.show(decided, func() {
				for _, task := range decided.Items {
					a.say("%s: %s", plain(task.Title), standing(task))
				}
			})
		},
	}
	addOwnerFlag(command, &owner)
	flags := command.Flags()
	flags.StringVarP(&decision.Comment, "comment", "m", "", "`text` for the record")
	flags.StringVar(&decision.Task, "task", "", "decide only the task with this `ID`, or those of this stage")
	flags.StringSliceVar(&decision.Seen, "seen", nil, "decide only if the task is as usher approvals showed it with this `digest` (repeatable)")
	flags.StringSliceVar(&decision.Groups, "group", nil, "speak only for this `group` (repeatable)")
	if verb == "approve" {
		decision.Values = map[string]string{}
		flags.Func("value", "fill in one of the task's fields, as `name=value` (repeatable)", func(pair string) error {
			name, value, ok := strings.Cut(pair, "=")
			if !ok {
				return fmt.Errorf("write it as %s=VALUE", pair)
			}
			decision.Values[name] = value
			return nil
		})
	}
	return command
}

func approvalsCommand(a *app) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:   "approvals [REQUEST]",
		Short: "List the tasks that await your groups, or one request's with their decisions",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var page wire.Approvals
			if len(args) == 1 {
				if err := a.client.Get(cmd.Context(), client.Path("approvals", args[0]), url.Values{"owner": {owner}}, &page); err != nil {
					return err
				}
				return errors.Join(a.show(page, func() { printTasks(a, page.Items) }), noteShown(cmd.Context(), a, page.Items, false))
			}
			if err := a.client.Get(cmd.Context(), "/approvals", map[string][]string{"limit": {"500"}}, &page); err != nil {
				return err
			}
			return errors.Join(a.show(page, func() { printInbox(a, page) }), noteShown(cmd.Context(), a, page.Items, page.Next == ""))
		},
	}
	addOwnerFlag(command, &owner)
	return command
}

func printInbox(a *app, page wire.Approvals) {
	if page.Total == 0 {
		a.note("Nothing awaits your approval.")
		return
	}
	t := a.table("REQUEST", "NAME", "TASK", "OWNER", "TEMPLATE", "AWAITING", "ASKED", "TITLE", "INPUTS", "ENTERED")
	for _, task := range page.Items {
		t.row(task.Request, task.Name, task.ID, task.Owner, task.Template, strings.Join(task.Awaiting, ","), ago(task.AskedAt), task.Title,
			string(task.Inputs), strings.Join(asPairs(task.Entered), ","))
	}
	t.flush()
	if page.Next != "" {
		a.note("These are the oldest; more are open.")
	}
}

func printTasks(a *app, tasks []wire.Approval) {
	if len(tasks) == 0 {
		a.note("The request has no tasks.")
	}
	for i, task := range tasks {
		if i > 0 {
			a.say("")
		}
		t := a.table()
		t.row("Task", fmt.Sprintf("%s, to %s stage %s", task.ID, task.Action, task.Stage))
		t.row("Title", task.Title)
		t.row("Request", fmt.Sprintf("%s:%d for %s, with %s", task.Template, task.Revision, task.Owner, task.Inputs))
		t.row("State", standing(task))
		if len(task.Fields) > 0 {
			t.row("Fields", strings.Join(task.Fields, ", "))
		}
		for _, vote := range task.Votes {
			t.row("Decision", voteText(vote))
		}
		if task.Seen != "" {
			t.row("Seen", task.Seen)
		}
		t.flush()
	}
}

func standing(task wire.Approval) string {
	switch {
	case len(task.Awaiting) > 0 && task.Distinct:
		return "awaiting " + strings.Join(task.Awaiting, " and ") + ", with a different person for each group"
	case len(task.Awaiting) > 0:
		return "awaiting " + strings.Join(task.Awaiting, " and ")
	case task.State == queue.TaskOpen:
		return "no longer needed"
	}
	return task.State
}

func voteText(vote queue.Vote) string {
	if vote.By == "" {
		return "timed out " + ago(vote.Time)
	}
	verb := map[bool]string{true: "approved", false: "rejected"}[vote.Approve]
	text := fmt.Sprintf("%s %s for %s %s", vote.By, verb, strings.Join(vote.Groups, " and "), ago(vote.Time))
	if len(vote.Values) > 0 {
		text += ", entering " + strings.TrimPrefix(fmt.Sprint(vote.Values), "map")
	}
	return strings.TrimSuffix(text+": "+vote.Comment, ": ")
}
