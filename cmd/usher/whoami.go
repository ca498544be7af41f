package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/access/auth"
)

func whoamiCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "whoami",
		Short: "Show who the server takes you for",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var caller auth.Principal
			if err := a.client.Get(cmd.Context(), "/whoami", nil, &caller); err != nil {
				return err
			}
			return a.show(caller, func() {
				t := a.table("SUBJECT", "ROLES", "GROUPS", "OWNER PREFIX", "TEMPLATES", "MAX PRIORITY")
				t.row(caller.Subject, strings.Join(caller.Roles, ","), strings.Join(caller.Groups, ","),
					caller.OwnerPrefix, strings.Join(caller.Templates, ","), caller.MaxPriority)
				t.flush()
			})
		},
	}
}
