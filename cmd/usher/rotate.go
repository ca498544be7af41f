package main

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func rotateCommand(a *app) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:   "rotate REQUEST [STAGE]",
		Short: "Rotate a request's secrets",
		Long: `Rotate a request's secret stages, or one stage of any kind: next becomes current,
current becomes previous, and the stages that use them are updated.`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			call := client.Call{Method: http.MethodPost, Path: client.Path("job", args[0], "rotate"), Query: url.Values{"stage": args[1:], "owner": {owner}}}
			var rotation wire.Rotation
			if err := a.client.Do(cmd.Context(), call, &rotation); err != nil {
				return err
			}
			return a.show(rotation, func() { a.say("Rotating %s in %s", strings.Join(rotation.Stages, ", "), rotation.Request) })
		},
	}
	addOwnerFlag(command, &owner)
	return command
}
