package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func stageCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "stage",
		Short: "From inside a task: flag data, follow flags and count rounds",
		Long: `These commands speak for one stage of one environment. Usher gives each task the
USHER_ADDR and USHER_TOKEN that they need.`,
	}
	command.AddCommand(stageFlagCommand(a), stageFollowCommand(a), stagePullCommand(a), stageRoundCommand(a))
	return command
}

func stageFlagCommand(a *app) *cobra.Command {
	var flag wire.NewFlag
	var round int
	command := &cobra.Command{
		Use:       "flag parents|children",
		Short:     "Say that data is ready",
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"parents", "children"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if flag.To = args[0]; cmd.Flags().Changed("round") {
				flag.Round = &round
			}
			var bearer wire.Bearer
			if err := a.client.Post(cmd.Context(), "/environment/flags", flag, &bearer); err != nil {
				return err
			}
			return a.show(bearer, func() { a.note("Told the %s of %s in round %d", flag.To, bearer.Stage, bearer.Round) })
		},
	}
	command.Flags().Func("metadata", "up to 4 KiB of `JSON`, such as where the data is", jsonObjectFlag(&flag.Metadata))
	command.Flags().IntVar(&round, "round", 0, "the round that the data is for; the flag is dropped if that is over (default: the current one)")
	return command
}

func stageFollowCommand(a *app) *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use:   "follow",
		Short: "Print this round's flags and all later flags and rounds, as lines of JSON",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return followFlags(cmd, a, func(event string, flag wire.Flag) error {
				if once && event != "flag" {
					return nil
				}
				err := json.NewEncoder(a.stdout).Encode(struct {
					Type string `json:"type"`
					wire.Flag
				}{event, flag})
				if err == nil && once {
					return client.ErrStop
				}
				return err
			})
		},
	}
	command.Flags().BoolVar(&once, "once", false, "wait for one flag, print it and exit")
	return command
}

func followFlags(cmd *cobra.Command, a *app, each func(event string, flag wire.Flag) error) error {
	return a.client.Follow(cmd.Context(), "/environment/events", nil, func(event client.Event) error {
		var flag wire.Flag
		if err := json.Unmarshal(event.Data, &flag); err != nil {
			return fmt.Errorf("read a flag: %w", err)
		}
		return each(event.Name, flag)
	})
}

func stageRoundCommand(a *app) *cobra.Command {
	var advance wire.Advance
	command := &cobra.Command{
		Use:   "round",
		Short: "Print the environment's round, or advance it",
		Long: `Print the environment's round, or advance it. Of several tasks that advance from
the same round one succeeds, and the others exit with 3.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			call := client.Call{Method: http.MethodGet, Path: "/environment"}
			if cmd.Flags().Changed("advance-from") {
				call = client.Call{Method: http.MethodPost, Path: "/environment/round", Body: advance}
			}
			var bearer wire.Bearer
			err := a.client.Do(cmd.Context(), call, &bearer)
			if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Status == http.StatusConflict {
				return &exitError{exitOvertaken, err}
			}
			if err != nil {
				return err
			}
			return a.show(bearer, func() { a.say("%d", bearer.Round) })
		},
	}
	command.Flags().IntVar(&advance.From, "advance-from", 0, "advance only if the environment is in this `round`")
	return command
}

// exitOvertaken tells a script that another task advanced the round first.
const exitOvertaken = 3
