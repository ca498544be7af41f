package main

import (
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func sleepCommand(a *app) *cobra.Command {
	var targets targetFlags
	var detach bool
	command := &cobra.Command{
		Use:   "sleep [REQUEST...]",
		Short: "Stop requests' jobs, and keep all else",
		Long: `Stop the jobs of claimed requests. Each keeps its name, secrets, volumes and routes, and holds no room,
until usher wake or a call to one of its routes wakes it.

` + targetsHelp,
		Example: "usher sleep pr-42\nusher sleep --template lab",
		Args:    targets.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := targets.refs(cmd.Context(), a, args, queue.Claimed)
			if err != nil {
				return err
			}
			if len(refs) == 0 {
				a.note("No claimed request matches.")
			}
			return stopAll(cmd, a, refs, detach, func(ref string) (wire.Request, error) {
				return actOn(cmd, a, ref, targets.owner, "sleep", nil)
			})
		},
	}
	targets.addTo(command)
	command.Flags().BoolVarP(&detach, "detach", "d", false, "do not wait until its jobs have stopped")
	return command
}

func wakeCommand(a *app) *cobra.Command {
	var owner string
	var wait waitFlags
	command := &cobra.Command{
		Use:     "wake REQUEST",
		Short:   "Wake a request that is asleep",
		Long:    "Put a request that is asleep on the waiting list, and wait until it is claimed. If that fails, it goes back to sleep.",
		Example: "usher wake pr-42",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := actOn(cmd, a, args[0], owner, "wake", nil)
			if err != nil {
				return err
			}
			if wait.detach {
				return a.show(r, func() { a.say("%s", r.ID) })
			}
			w := watcher{app: a, request: r, timeout: wait.timeout, fromNow: true}
			return w.withHint(w.watch(cmd.Context()))
		},
	}
	addOwnerFlag(command, &owner)
	wait.addTo(command)
	return command
}
