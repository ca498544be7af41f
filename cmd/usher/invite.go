package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/client/sheet"
	"github.com/usherq/usher/internal/wire"
)

func inviteCommand(a *app) *cobra.Command {
	var (
		body     wire.NewInvitation
		lifetime time.Duration
		list     string
		asCSV    bool
	)
	cmd := &cobra.Command{
		Use:   "invite TEMPLATE",
		Short: "Make links for people who have no sign-in",
		Long: `Make one link that gives each browser an identity and one live request of the
template, or with --names a link for each student. A guest is the same owner in
every invitation of a class. With --class and no list, guests type their names.`,
		Example: `  usher invite workshop:stable --seats 200 --expires 4h
  usher invite lab --class bio-101 --names students.csv --csv > links.csv`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			body.Template, body.TTL = args[0], wire.Scalar(lifetime.String())
			switch listed := cmd.Flags().Changed("names"); {
			case asCSV && !listed:
				err = errors.New("--csv prints the links of a list; give one with --names")
			case listed && body.Class == "":
				err = errors.New("--names needs --class, such as --class bio-101; give the same next time, and each student is the same owner")
			case listed:
				body.Seats = 0
				body.Names, err = readClassList(a, list, cmd.InOrStdin())
			}
			if err != nil {
				return &exitError{exitUsage, err}
			}
			return invite(cmd.Context(), a, body, asCSV)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&body.Seats, "seats", 30, "how many browsers may make a request")
	flags.StringVar(&body.Class, "class", "", "the `name` that joins this invitation to the others of a class")
	flags.StringVar(&list, "names", "", "a `file` with a name on each line, or CSV with a header; - is standard input")
	flags.BoolVar(&asCSV, "csv", false, "print the list's links as CSV")
	durationFlag(flags, &lifetime, "expires", 4*time.Hour, "how long the links, and the guests' access and requests, last")
	cmd.MarkFlagsMutuallyExclusive("seats", "names")
	cmd.AddCommand(inviteListCommand(a), inviteRosterCommand(a), inviteRevokeCommand(a))
	return cmd
}

func readClassList(a *app, file string, stdin io.Reader) ([]wire.Student, error) {
	data, err := readFileOrStdin(file, stdin)
	if err != nil {
		return nil, fmt.Errorf("--names: %w", err)
	}
	if file == "-" {
		file = "standard input"
	}
	students, titles, err := sheet.ReadNames(file, data)
	for _, title := range titles {
		a.note("%s: passing over %.60q, above the header", file, title)
	}
	return students, err
}

func invite(ctx context.Context, a *app, body wire.NewInvitation, asCSV bool) error {
	var made struct {
		wire.InvitationLink
		URL string `json:"url,omitempty"`
	}
	if err := a.client.Post(ctx, "/invitations", body, &made); err != nil {
		return err
	}
	made.URL = linkTo(a, made.Path)
	if a.json {
		return a.show(made, nil)
	}
	seats := fmt.Sprint(made.Seats, " seats")
	if made.Seats == 1 {
		seats = "One seat"
	}
	defer a.note("%s until %s. Who has come: usher invite roster %s. To withdraw it: usher invite revoke %[3]s",
		seats, made.ExpiresAt.Local().Format(time.DateTime), made.ID)
	if made.URL != "" {
		a.say("%s", made.URL)
		return nil
	}
	rows := make([][]any, len(made.Roster))
	for i, seat := range made.Roster {
		rows[i] = []any{seat.Name, seat.ID, linkTo(a, seat.Path)}
	}
	return printSeats(a, []string{"name", "student_id", "link"}, rows, asCSV)
}

func linkTo(a *app, path string) string {
	if path == "" {
		return ""
	}
	return a.client.Addr() + path
}

func printSeats(a *app, header []string, rows [][]any, asCSV bool) error {
	if asCSV {
		return a.writeCSV(header, rows)
	}
	headings := make([]any, len(header))
	for i, name := range header {
		headings[i] = strings.ToUpper(strings.ReplaceAll(name, "_", " "))
	}
	t := a.table(headings...)
	for _, row := range rows {
		t.row(row...)
	}
	t.flush()
	return nil
}

func inviteRosterCommand(a *app) *cobra.Command {
	var asCSV, links bool
	cmd := &cobra.Command{
		Use:   "roster ID",
		Short: "List an invitation's seats, with their names and requests",
		Long: `List an invitation's seats, with their names and requests, until 30 days after it
has expired. The CSV can be given to --names, and its guests keep their owners.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var roster wire.Roster
			if err := a.client.Get(cmd.Context(), client.Path("invitations", args[0], "seats"), nil, &roster); err != nil {
				return err
			}
			if a.json {
				return a.show(roster, nil)
			}
			header, rows := []string{"name", "student_id", "owner", "seat", "request", "state"}, make([][]any, len(roster.Items))
			if links {
				header = append(header, "link")
			}
			for i, seat := range roster.Items {
				use := "unused"
				if seat.Taken {
					use = "taken"
				}
				rows[i] = []any{seat.Name, seat.ID, seat.Owner, use, seat.Request, seat.State, linkTo(a, seat.Path)}[:len(header)]
			}
			return printSeats(a, header, rows, asCSV)
		},
	}
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	cmd.Flags().BoolVar(&links, "links", false, "add each seat's own link, with which anyone is that guest")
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
				t := a.table("ID", "TEMPLATE", "SEATS TAKEN", "EXPIRES IN", "BY", "CLASS")
				for _, i := range list.Items {
					t.row(i.ID, i.Template, fmt.Sprintf("%d/%d", i.Taken, i.Seats), brief(time.Until(i.ExpiresAt)), i.By, i.Class)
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
