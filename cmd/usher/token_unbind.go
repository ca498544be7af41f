package main

import (
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
)

func tokenUnbindCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "unbind NAME",
		Short: "Free an owner's name from the OIDC account that has it",
		Long: `With --oidc-owner-claim, a name belongs to the first account that signs in with it.
Free it when that account was renamed, or made again at the issuer. The next
account to sign in with the name gets it, with its requests and volumes.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.client.Delete(cmd.Context(), client.Path("account-names", args[0]), nil); err != nil {
				return err
			}
			return a.show(map[string]string{"unbound": args[0]}, func() { a.say("The name %s is free.", args[0]) })
		},
	}
}
