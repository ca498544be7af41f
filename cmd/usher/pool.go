package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

const windowTime = "2006-01-02 15:04"

func poolCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "pool",
		Short: "Show the warm pools, and size one for a span of time",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var pools wire.Pools
			if err := a.client.Get(cmd.Context(), "/pools", nil, &pools); err != nil {
				return err
			}
			return a.show(pools, func() { printPools(a, pools) })
		},
	}
	command.AddCommand(poolHoldCommand(a), poolEndCommand(a))
	return command
}

func printPools(a *app, pools wire.Pools) {
	if len(pools.Items)+len(pools.Windows) == 0 {
		a.note("There are no pools. Add pool { size = N } to a template, or see usher pool hold --help.")
		return
	}
	t := a.table("TEMPLATE", "READY", "STARTING", "SIZE", "MAX", "TAKEN", "RUNNING", "DONE", "WAITS FOR OWNER", "INPUTS")
	var cold []string
	for _, p := range pools.Items {
		name, stages := fmt.Sprintf("%s:%d", p.Template, p.Revision), cmp.Or(p.Stages, &wire.Warmth{})
		running := strings.Join(stages.Running, ",")
		if p.Stages != nil && running == "" {
			running = "(nothing)"
		}
		if len(stages.Running) == 0 && len(stages.Deferred) > 0 && !slices.Contains(cold, name) {
			cold = append(cold, name)
		}
		inputs, _ := json.Marshal(p.Inputs) // they came from JSON
		t.row(name, p.Ready, p.Starting, p.Size, p.Max, p.Taken, running, strings.Join(stages.Done, ","), strings.Join(stages.Deferred, ","), string(inputs))
	}
	t.flush()
	for _, name := range cold {
		a.note("Nothing runs in the ready members of %s. They keep room, and the rest starts once a request takes one.", name)
	}
	if len(pools.Windows) == 0 {
		return
	}
	a.say("")
	t = a.table("WINDOW", "TEMPLATE", "SIZE", "FROM", "UNTIL", "TEAM")
	for _, w := range pools.Windows {
		t.row(w.ID, w.Template, w.Size, w.From.Local().Format(windowTime), w.Until.Local().Format(windowTime), w.Team)
	}
	t.flush()
}

func poolHoldCommand(a *app) *cobra.Command {
	var (
		body   wire.NewWindow
		inputs inputFlags
		length time.Duration
	)
	command := &cobra.Command{
		Use:   "hold TEMPLATE",
		Short: "Size a pool for a window of time, and hold its room",
		Long: `Size a pool for a window of time, and hold its room. The pool starts to fill when
the window opens, ahead of the waiting list. The template needs no pool block.`,
		Example: "usher pool hold workshop --size 30 --from 08:45 --for 1h",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if body.Size < 1 || length <= 0 {
				return &exitError{exitUsage, errors.New("say how many and for how long, as in --size 30 --for 1h")}
			}
			if body.Inputs, err = inputs.inputs(cmd.InOrStdin()); err != nil {
				return &exitError{exitUsage, err}
			}
			body.Template, body.Until = args[0], time.Now().Add(length)
			if !body.From.IsZero() {
				body.Until = body.From.Add(length)
			}
			var w wire.AddedWindow
			if err := a.client.Post(cmd.Context(), "/pools/windows", body, &w); err != nil {
				return err
			}
			return a.show(w, func() {
				a.say("Window %s holds %d of %s from %s until %s", w.ID, w.Size, w.Template,
					w.From.Local().Format(windowTime), w.Until.Local().Format(windowTime))
				warnAll(a, w.Warnings)
			})
		},
	}
	inputs.addTo(command)
	flags := command.Flags()
	flags.IntVar(&body.Size, "size", 0, "how many environments to hold")
	flags.StringVar(&body.Team, "team", "", "the `team` whose quota they count against (default: your own)")
	durationFlag(flags, &length, "for", 0, "how long the window stays open")
	flags.Func("from", "the `time` that it opens: 08:45, \"2030-01-31 08:45\" or RFC 3339 (default: now)", func(text string) (err error) {
		body.From, err = parseOpening(text, time.Now())
		return err
	})
	return command
}

// parseOpening reads a local time. A time of day alone is the next such.
func parseOpening(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, windowTime} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	clock, err := time.Parse("15:04", text)
	if err != nil {
		return time.Time{}, errors.New(`give a time such as 08:45 or "2030-01-31 08:45"`)
	}
	at := time.Date(now.Year(), now.Month(), now.Day(), clock.Hour(), clock.Minute(), 0, 0, now.Location())
	if at.Before(now.Truncate(time.Minute)) {
		at = at.AddDate(0, 0, 1)
	}
	return at, nil
}

func poolEndCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "end WINDOW",
		Short: "End a window now; the pool goes back to its template's size",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.client.Delete(cmd.Context(), client.Path("pools", "windows", args[0]), nil); err != nil {
				return err
			}
			return a.show(map[string]string{"ended": args[0]}, func() { a.say("Ended window %s", args[0]) })
		},
	}
}
