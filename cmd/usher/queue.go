package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func queueCommand(a *app) *cobra.Command {
	var list listFlags
	command := &cobra.Command{
		Use:   "queue",
		Short: "Show the waiting list, and manage it",
		Long:  "Show the waiting list in order, or with --state the requests in another state. The subcommands are for operators, but an owner may retry and cancel their own requests.",
		Example: `usher queue --watch
usher queue --owner team-a --state claimed`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if list.state != "" && list.state != queue.Waiting {
				return list.run(cmd.Context(), a, list.printRequests)
			}
			return list.run(cmd.Context(), a, list.printWaitingList)
		},
	}
	list.addTo(command)
	command.AddCommand(
		queuePauseCommand(a, "pause", "Admit nothing, or nothing of one template; requests are still accepted"),
		queuePauseCommand(a, "resume", "Undo a pause"),
		queueMoveCommand(a, "front REQUEST", "Put a waiting request before all others"),
		queueMoveCommand(a, "priority REQUEST PRIORITY", "Change a waiting request's priority (1 to 100, higher first)"),
		queueMoveCommand(a, "retry REQUEST", "Put a failed request back on the list, with a new budget"),
		queueCancelCommand(a),
		queueCapacityCommand(a),
		queueSettingsCommand(a),
		queueSetCommand(a, "set SETTING VALUE", "Change a limit, a weight or another rule"),
		queueSetCommand(a, "unset SETTING", "Put a rule back to its default"),
	)
	return command
}

func queuePauseCommand(a *app, action, short string) *cobra.Command {
	return &cobra.Command{
		Use:   action + " [TEMPLATE]",
		Short: short,
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var settings wire.Settings
			if err := a.client.Post(cmd.Context(), client.Path("queue", action), wire.Pause{Template: strings.Join(args, "")}, &settings); err != nil {
				return err
			}
			return a.show(settings, func() { a.say("%s", describePauses(settings.Items)) })
		},
	}
}

// describePauses says what is paused now, since a resume undoes only its own pause.
func describePauses(settings []queue.Setting) string {
	var paused []string
	for _, setting := range settings {
		if setting.Name == "paused" && setting.Value == "true" {
			paused = append(paused, cmp.Or(setting.Subject, "the whole list"))
		}
	}
	if len(paused) == 0 {
		return "Nothing is paused."
	}
	return "Paused: " + strings.Join(paused, ", ") + "."
}

// queueMoveCommand is for the actions that give a request a new position.
func queueMoveCommand(a *app, use, short string) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ExactArgs(strings.Count(use, " ")),
		RunE: func(cmd *cobra.Command, args []string) error {
			var body any
			if len(args) > 1 {
				body = wire.NewPriority{Priority: wire.Scalar(args[1])}
			}
			r, err := actOn(cmd, a, args[0], owner, cmd.Name(), body)
			if err != nil {
				return err
			}
			return a.show(r, func() { a.say("Request %s is at position %d, with priority %d.", r.ID, r.Position, r.Priority) })
		},
	}
	addOwnerFlag(command, &owner)
	return command
}

func queueCancelCommand(a *app) *cobra.Command {
	var selection searchFlags
	var body wire.Cancellation
	var dryRun bool
	command := &cobra.Command{
		Use:     "cancel",
		Short:   "Cancel every request that matches a filter",
		Example: "usher queue cancel --owner team-a --dry-run\nusher queue cancel --label course=101 --state claimed",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			body.Owner, body.Template = selection.owner, selection.template
			body.Since, body.Until = selection.since.time(), selection.until.time()
			if body.Labels, err = parsePairs("--label", selection.labels); err != nil {
				return usageError(cmd, err)
			}
			all, err := cancelMatching(cmd.Context(), a, body, dryRun)
			if err != nil {
				return err
			}
			return a.show(all, func() {
				if dryRun {
					a.say("%s", strings.Join(append(all.Cancelled, fmt.Sprintf("Would cancel %d %s.", len(all.Cancelled), body.State)), "\n"))
					return
				}
				a.say("Cancelled %d %s.", len(all.Cancelled), body.State)
				if len(all.Kept) > 0 {
					a.say("Kept, because others depend on them (see --force): %s", strings.Join(all.Kept, " "))
				}
			})
		},
	}
	selection.addTo(command)
	flags := command.Flags()
	flags.StringVar(&body.State, "state", queue.Waiting, "those in this `state`: waiting, starting, pending, claimed or asleep")
	flags.BoolVar(&body.All, "all", false, "every request in that state")
	flags.BoolVar(&body.Force, "force", false, "also those that other requests depend on")
	flags.BoolVar(&dryRun, "dry-run", false, "only list them")
	return command
}

func cancelMatching(ctx context.Context, a *app, body wire.Cancellation, dryRun bool) (wire.Cancelled, error) {
	all := wire.Cancelled{Cancelled: []string{}}
	for {
		var part wire.Cancelled
		call := client.Call{Method: http.MethodPost, Path: "/queue/cancel", Query: url.Values{"dry_run": {ifSet(dryRun)}}, Body: body}
		if err := a.client.Do(ctx, call, &part); err != nil {
			if len(all.Cancelled) > 0 && !dryRun {
				err = fmt.Errorf("after cancelling %d: %w", len(all.Cancelled), err)
			}
			return all, err
		}
		all.Cancelled, all.Kept = append(all.Cancelled, part.Cancelled...), append(all.Kept, part.Kept...)
		if body.Cursor = part.Next; part.Next == "" {
			return all, nil
		}
	}
}

func queueSettingsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "settings",
		Short: "List the limits, weights and other rules",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var settings wire.Settings
			if err := a.client.Get(cmd.Context(), "/queue/settings", nil, &settings); err != nil {
				return err
			}
			return printSettings(a, settings, "")
		},
	}
}

// queueSetCommand sets a rule, or with no value unsets it.
func queueSetCommand(a *app, use, short string) *cobra.Command {
	var owner, template string
	command := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ExactArgs(strings.Count(use, " ")),
		RunE: func(cmd *cobra.Command, args []string) error {
			call := client.Call{Method: http.MethodDelete, Path: client.Path("queue", "settings", args[0]),
				Query: url.Values{"owner": {owner}, "template": {template}}}
			if len(args) > 1 {
				call.Method, call.Body = http.MethodPut, wire.SettingValue{Value: wire.Scalar(args[1])}
			}
			var settings wire.Settings
			if err := a.client.Do(cmd.Context(), call, &settings); err != nil {
				return err
			}
			return printSettings(a, settings, args[0])
		},
	}
	command.Flags().StringVar(&owner, "owner", "", "for this `owner` alone")
	command.Flags().StringVar(&template, "template", "", "for this `template` alone")
	return command
}

// printSettings prints the rules with one name, or all if that is empty.
func printSettings(a *app, settings wire.Settings, only string) error {
	return a.show(settings, func() {
		rows := a.table("SETTING", "FOR", "VALUE", "MEANING")
		for _, setting := range settings.Items {
			scope, value, help := "", setting.Value, setting.Help
			switch {
			case only != "" && setting.Name != only:
				continue
			case setting.Subject != "":
				scope, help = setting.Per+" "+setting.Subject, ""
			case setting.Per != "":
				scope = "each " + setting.Per
			}
			if value == "0" {
				value = "no limit"
			}
			rows.row(setting.Name, scope, value, help)
		}
		rows.flush()
	})
}
