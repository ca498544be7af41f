package main

import (
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
)

func extendCommand(a *app) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:     "extend REQUEST DURATION",
		Short:   "Make a request last this long from now",
		Example: "usher extend pr-42 2h",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := actOn(cmd, a, args[0], owner, "extend", wire.Extension{TTL: wire.Scalar(args[1])})
			if err != nil {
				return err
			}
			return a.show(r, func() {
				if r.ExpiresAt.IsZero() {
					a.say("Request %s will last %s from its claim.", r.ID, r.TTL)
					return
				}
				a.say("Request %s expires %s.", r.ID, inTime(r.ExpiresAt))
			})
		},
	}
	addOwnerFlag(command, &owner)
	return command
}
