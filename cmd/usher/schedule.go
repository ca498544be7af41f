package main

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func scheduleCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "schedule", Short: "Submit a template at set times"}
	command.AddCommand(scheduleAddCommand(a), scheduleListCommand(a),
		scheduleCall(a, "show NAME", "Show a schedule's next time, last request and last error", http.MethodGet, nil),
		scheduleOnCommand(a),
		scheduleCall(a, "off NAME", "Have a schedule make no more requests", http.MethodPost, nil),
		scheduleCall(a, "remove NAME", "Remove a schedule, and leave its requests alone", http.MethodDelete, nil))
	return command
}

func scheduleAddCommand(a *app) *cobra.Command {
	var request submission
	var body wire.Recurrence
	var off bool
	command := &cobra.Command{
		Use:   "add NAME TEMPLATE --cron EXPRESSION",
		Short: "Add a schedule, or replace the one of that name",
		Long: `Add a schedule, or replace the one of that name. At each of its times it submits
TEMPLATE as usher submit would, with the rights that your token has now.`,
		Example: `usher schedule add nightly report --cron "30 2 * * *" --time-zone Europe/Berlin
usher schedule add sweep train:stable --cron @weekly --each n=1..200 --overlap skip`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.body.Template = args[1]
			if err := request.complete(cmd); err != nil {
				return &exitError{exitUsage, err}
			}
			if request.body.Each, err = request.members(cmd.Context(), a, args[1], cmd.InOrStdin()); err != nil {
				return err
			}
			if body.Submission = request.body.Submission; cmd.Flags().Changed("off") {
				body.Enabled = new(!off)
			}
			call := client.Call{Method: http.MethodPut, Path: client.Path("schedules", args[0]), Body: body}
			if err := callSchedule(cmd.Context(), a, call); err != nil {
				return request.locate(err)
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&body.Crons, "cron", nil, "when, as an `expression` of minute, hour, day of month, month and day of week; may be repeated")
	flags.StringVar(&body.TimeZone, "time-zone", "", "the `zone` of those times, such as Europe/Berlin (default UTC)")
	flags.StringVar(&body.Overlap, "overlap", "", "the `rule` while its last request has not ended: allow, skip, wait or replace (default allow)")
	flags.StringVar(&body.Missed, "missed", "", "the `rule` for times that passed in an outage: run the last, all or none (default last)")
	flags.StringVar(&body.TimeInput, "time-input", "", "the `name` of an input that is given each request's time")
	flags.BoolVar(&off, "off", false, "store it turned off")
	flags.StringVar(&request.body.Name, "name", "", "a `name` for each request; needs --overlap skip or replace")
	request.addBodyFlags(command)
	return command
}

func scheduleOnCommand(a *app) *cobra.Command {
	var given inputFlags
	command := scheduleCall(a, "on NAME", "Have a schedule make requests, from its next time", http.MethodPost, func(cmd *cobra.Command) (any, error) {
		inputs, err := given.inputs(cmd.InOrStdin())
		return wire.Activation{Inputs: inputs}, err
	})
	command.Long = `Have a schedule make requests, from its next time.

A template with a periodic job has a schedule of its own name, which its authors and
operators may turn on. Its requests are then yours, with the inputs given here.`
	given.addTo(command)
	return command
}

// scheduleCall is a command that makes one call about one schedule. A POST goes to the command's name.
func scheduleCall(a *app, use, short, method string, body func(*cobra.Command) (any, error)) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			call := client.Call{Method: method, Path: client.Path("schedules", args[0]), Query: url.Values{"owner": {owner}}}
			if method == http.MethodPost {
				call.Path += "/" + cmd.Name()
			}
			if body != nil {
				if call.Body, err = body(cmd); err != nil {
					return usageError(cmd, err)
				}
			}
			if method != http.MethodDelete {
				return callSchedule(cmd.Context(), a, call)
			}
			if err := a.client.Do(cmd.Context(), call, nil); err != nil {
				return err
			}
			return a.show(map[string]string{"removed": args[0]}, func() { a.say("Schedule %s is removed.", args[0]) })
		},
	}
	command.Flags().StringVar(&owner, "owner", "", "the `owner` of the schedule, if it is not yours")
	return command
}

func callSchedule(ctx context.Context, a *app, call client.Call) error {
	var s wire.Schedule
	if err := a.client.Do(ctx, call, &s); err != nil {
		return err
	}
	return a.show(s, func() {
		rows := a.table()
		rows.row("Schedule", s.Name)
		rows.row("Owner", s.Owner)
		rows.row("Template", s.Template)
		if s.Request != nil {
			for _, name := range slices.Sorted(maps.Keys(s.Request.Inputs)) {
				rows.row("Input", name+"="+string(s.Request.Inputs[name]))
			}
		}
		rows.row("When", describeTimes(s))
		rows.row("Rules", "overlap "+s.Overlap+", missed "+s.Missed)
		rows.row("Next", describeNext(s))
		if last := s.LastRequest; last != nil {
			rows.row("Last request", describeLastRequest(s)+", for "+last.For.Format(time.RFC3339))
		}
		if s.LastSkipped != "" {
			rows.row("Last skipped", s.LastSkipped)
		}
		if last := s.LastError; last != nil {
			rows.row("Last error", last.For.Format(time.RFC3339)+": "+last.Detail)
		}
		rows.flush()
	})
}

func scheduleListCommand(a *app) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:   "list",
		Short: "List schedules, with each one's next time and last request",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return showList(cmd.Context(), a, "/schedules", url.Values{"owner": {owner}}, printSchedules)
		},
	}
	command.Flags().StringVar(&owner, "owner", "", "list only this `owner`'s")
	return command
}

func printSchedules(a *app, all []wire.Schedule) {
	if len(all) == 0 {
		a.say("No schedules; add one with usher schedule add NAME TEMPLATE --cron EXPRESSION.")
		return
	}
	rows := a.table("NAME", "OWNER", "TEMPLATE", "WHEN", "NEXT", "LAST REQUEST", "ERROR SINCE THEN")
	for _, s := range all {
		fault := ""
		if s.LastError != nil && (s.LastRequest == nil || s.LastError.For.After(s.LastRequest.For)) {
			fault = s.LastError.Detail
		}
		rows.row(s.Name, s.Owner, s.Template, describeTimes(s), describeNext(s), describeLastRequest(s), fault)
	}
	rows.flush()
}

func describeTimes(s wire.Schedule) string {
	text := strings.Join(s.Crons, " and ") + " in " + s.TimeZone
	if s.Periodic {
		text += " (periodic)"
	}
	return text
}

func describeNext(s wire.Schedule) string {
	switch {
	case !s.Enabled:
		return "off"
	case s.NextAt.IsZero():
		return "no more times"
	case time.Since(s.NextAt) > time.Second:
		return s.NextAt.Format(time.RFC3339) + " (due " + ago(s.NextAt) + ")"
	}
	return s.NextAt.Format(time.RFC3339) + " (in " + brief(time.Until(s.NextAt)) + ")"
}

func describeLastRequest(s wire.Schedule) string {
	if s.LastRequest == nil {
		return ""
	}
	return s.LastRequest.ID + " " + cmp.Or(s.LastRequest.State, "ended")
}

// notePeriodic tells whoever has pushed a periodic job how its schedule stands.
func notePeriodic(a *app, s *wire.Schedule) {
	switch {
	case s == nil:
	case s.Enabled:
		a.note("Its schedule is on: %s, next at %s.", describeTimes(*s), describeNext(*s))
	default:
		a.note("Its schedule is off: %s. Turn it on with: usher schedule on %s", describeTimes(*s), s.Name)
	}
}
