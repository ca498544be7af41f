package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func inviteCommand(a *app) *cobra.Command {
	var seats int
	var lifetime time.Duration
	cmd := &cobra.Command{
		Use:   "invite TEMPLATE",
		Short: "Make a link for people who have no sign-in",
		Long: `Make one link that gives each browser an identity and one live request of the
template. A browser takes a seat with its first request.`,
		Example: "  usher invite workshop:stable --seats 200 --expires 4h",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var made struct {
				wire.InvitationLink
				URL string `json:"url"`
			}
			body := wire.NewInvitation{Template: args[0], Seats: seats, TTL: wire.Scalar(lifetime.String())}
			if err := a.client.Post(cmd.Context(), "/invitations", body, &made); err != nil {
				return err
			}
			made.URL = a.client.Addr() + made.Path
			return a.show(made, func() {
				a.say("%s", made.URL)
				a.note("%d seats until %s. To withdraw it: usher invite revoke %s",
					made.Seats, made.ExpiresAt.Local().Format(time.DateTime), made.ID)
			})
		},
	}
	cmd.Flags().IntVar(&seats, "seats", 30, "how many browsers may make a request")
	durationFlag(cmd.Flags(), &lifetime, "expires", 4*time.Hour, "how long the link, and its guests' access, lasts")
	cmd.AddCommand(inviteListCommand(a), inviteRevokeCommand(a))
	return cmd
}

func inviteListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the invitations in force",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var list wire.Invitations
			if err := a.client.Get(cmd.Context(), "/invitations", nil, &list); err != nil {
				return err
			}
			return a.show(list, func() {
				t := a.table("ID", "TEMPLATE", "SEATS TAKEN", "EXPIRES IN", "BY")
				for _, i := range list.Items {
					t.row(i.ID, i.Template, fmt.Sprintf("%d/%d", i.Taken, i.Seats), brief(time.Until(i.ExpiresAt)), i.By)
				}
				t.flush()
			})
		},
	}
}

func inviteRevokeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke ID",
		Short: "Withdraw an invitation and release its guests' requests",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var done wire.Revocation
			if err := a.client.Delete(cmd.Context(), client.Path("invitations", args[0]), &done); err != nil {
				return err
			}
			return a.show(done, func() { a.say("Withdrew %s. Requests released: %d.", args[0], done.Released) })
		},
	}
}
