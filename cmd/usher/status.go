package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// shownEvents is how much of a timeline usher status prints unless asked for all.
const shownEvents = 20

func statusCommand(a *app) *cobra.Command {
	var list listFlags
	var reveal, timeline bool
	var output string
	command := &cobra.Command{
		Use:     "status [REQUEST]",
		Aliases: []string{"list"},
		Short:   "Show a request and its timeline, or list the newest requests",
		Long:    "Show a request, given by ID or name, with its stages, outputs and timeline. With none, list the newest requests, as usher list does.",
		Example: `usher status pr-42
usher status pr-42 --output password --reveal
usher status --state failed --template workshop:7 --since 2h
usher status --array sweep --state failed`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return list.run(cmd.Context(), a, list.printRequests)
			}
			var r wire.Request
			query := url.Values{"owner": {list.owner}, "reveal": {ifSet(reveal)}}
			switch err := a.client.Get(cmd.Context(), client.Path("job", args[0]), query, &r); {
			case err != nil:
				return err
			case output != "":
				return printOutput(a, &r, output)
			case timeline:
				return printTimeline(cmd.Context(), a, r.ID, 0)
			case a.json:
				return a.show(r, nil)
			}
			printRequest(a, &r)
			if r.Members != nil {
				for _, line := range failedMembers(cmd.Context(), a, &r) {
					a.say("%s", line)
				}
				a.note("For its members: usher status --array %s, or usher results %[1]s", r.ID)
			}
			a.say("")
			return printTimeline(cmd.Context(), a, r.ID, shownEvents)
		},
	}
	list.addTo(command)
	command.Flags().StringVar(&list.array, "array", "", "list the members of this `array`, by index")
	command.Flags().BoolVar(&reveal, "reveal", false, "show sensitive values; for the request's owner only")
	command.Flags().BoolVar(&timeline, "timeline", false, "print only the timeline, and all of it")
	command.Flags().StringVarP(&output, "output", "o", "", "print only the value of the output with this `name`")
	return command
}

// ifSet gives a switch as a query parameter, which is left out when it is off.
func ifSet(on bool) string {
	if on {
		return "true"
	}
	return ""
}

func printOutput(a *app, r *wire.Request, name string) error {
	value, found := r.Outputs[name]
	if !found {
		return fmt.Errorf("request %s, which is %s, has no output %q", r.ID, r.State, name)
	}
	if value == templates.Mask {
		a.note("Output %q is sensitive; its request's owner can add --reveal.", name)
	}
	return a.show(value, func() { a.say("%s", asText(value)) })
}

func printRequest(a *app, r *wire.Request) {
	facts := a.table()
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				facts.row(name, value)
				name = " "
			}
		}
	}
	add("ID", r.ID)
	add("Name", r.Name)
	add("Owner", r.Owner)
	add("Team", r.Team)
	add("Template", joinParts(" ", templateOf(r), importsOf(r)))
	add("Inputs", asPairs(inputsOf(r))...)
	add("Labels", asPairs(r.Labels)...)
	add("Priority", fmt.Sprint(r.Priority))
	add("Time limit", r.TimeLimit)
	add("Warning", r.Warnings...)
	add("Array", memberOf(r))
	add("After", predecessorsOf(r)...)
	add("State", stateOf(r))
	add("Members", membersOf(r))
	switch {
	case r.State == queue.Waiting:
		add("Waiting", describePosition(wire.Position{Position: r.Position, Reason: r.Reason, ETASeconds: r.ETASeconds}))
		if time.Until(r.NotBefore) > 0 {
			add("Not before", inTime(r.NotBefore))
		}
	case r.Failure == nil || r.State != queue.Failed:
		add("Reason", joinParts(": ", r.Stage, r.Reason))
	}
	if p := r.Preemption; p != nil {
		when := inTime(p.At)
		if time.Until(p.At) <= 0 {
			when = ago(p.At)
		}
		add("Preempted", fmt.Sprintf("%s, by request %s of %s: %s", when, p.By, p.Owner, p.Reason))
	}
	if f := r.Failure; f != nil {
		add("Failure", fmt.Sprintf("%v (%s, %s)", f, f.Reason, f.Class))
		add("Last lines", f.Logs...)
	}
	if c := r.Change; c != nil {
		add("Change", joinParts(": ", strings.ReplaceAll(c.State, "_", " "), c.Detail))
		if c.Failure != nil {
			add("Last lines", c.Failure.Logs...)
		}
	}
	if r.State == queue.Claimed || r.State == queue.Asleep {
		add("Expires", inTime(r.ExpiresAt))
		add(map[bool]string{false: "If unused", true: "Sleeps if unused"}[r.SleepsWhenIdle], inTime(r.IdleAt))
		if r.ExpiresAt.IsZero() || r.SleepEndsAt.Before(r.ExpiresAt) {
			add("Ends unless woken", inTime(r.SleepEndsAt))
		}
	}
	add("Nomad jobs", r.NomadJobs...)
	add("Outputs", asPairs(r.Outputs)...)
	facts.flush()
	printStages(a, r)
}

func importsOf(r *wire.Request) string {
	if len(r.Pins) > 1 {
		return "(imports " + strings.Join(r.Pins[1:], " ") + ")"
	}
	return ""
}

func inTime(moment time.Time) string {
	if moment.IsZero() {
		return ""
	}
	return fmt.Sprintf("in %s (%s)", brief(time.Until(moment)), moment.Local().Format(time.DateTime))
}

func printStages(a *app, r *wire.Request) {
	if len(r.Stages) == 0 {
		return
	}
	a.say("")
	stages := a.table("STAGE", "KIND", "STATE", "DETAIL")
	for _, name := range stageOrder(r) {
		stage := r.Stages[name]
		codes := exitCodesOf(stage)
		detail := strings.Join(addressesOf(stage), " ")
		if len(codes) > 0 {
			detail = "exit codes: " + strings.Join(asPairs(codes), " ")
		}
		stages.row(name, stage.Kind, stage.State, joinParts("; ", stage.Reason, detail))
	}
	stages.flush()
}

// printTimeline prints a request's newest events, or all if most is 0.
func printTimeline(ctx context.Context, a *app, id string, most int) error {
	var timeline wire.Timeline
	if err := a.client.Get(ctx, client.Path("job", id, "timeline"), nil, &timeline); err != nil {
		return err
	}
	return a.show(timeline, func() {
		events, skip := timeline.Items, 0
		if most > 0 {
			skip = max(len(events)-most, 0)
		}
		rows := a.table("TIME", "AFTER", "EVENT", "DETAIL")
		for _, event := range events[skip:] {
			subject, text := describeEvent(&event)
			rows.row(event.Time.Local().Format(time.TimeOnly), brief(event.Time.Sub(events[0].Time)), subject, text)
		}
		rows.flush()
		if skip > 0 {
			a.note("--timeline shows the %d events before these.", skip)
		}
	})
}
