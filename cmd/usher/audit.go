package main

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/client"
)

const longestAuditPage = 1000

func auditCommand(a *app) *cobra.Command {
	var query audit.Query
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show who changed what, newest first",
		Example: "  usher audit --who ana --target /templates",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if query.Limit < 1 {
				return usageError(cmd, errors.New("--limit must be at least 1"))
			}
			log, err := readAudit(cmd.Context(), a.client, query)
			if err != nil {
				return err
			}
			return a.show(log, func() {
				t := a.table("TIME", "WHO", "FROM", "ACTION", "TARGET", "DETAIL")
				for _, e := range log.Items {
					t.row(e.Time.Local().Format(time.RFC3339), e.Who, e.From, e.Action, e.Target, e.Detail)
				}
				t.flush()
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&query.Who, "who", "", "only what this `subject` did")
	flags.StringVar(&query.Action, "action", "", "only this `action`, such as issue-token")
	flags.StringVar(&query.Target, "target", "", "only targets that contain this `text`, such as a request's ID")
	flags.IntVar(&query.Limit, "limit", 50, "the most entries to show")
	return cmd
}

// readAudit follows pages until it has query.Limit entries or the log ends.
func readAudit(ctx context.Context, server *client.Client, query audit.Query) (audit.Page, error) {
	log := audit.Page{Items: []audit.Entry{}}
	for {
		var page audit.Page
		err := server.Get(ctx, "/audit", url.Values{
			"who": {query.Who}, "action": {query.Action}, "target": {query.Target}, "cursor": {log.Next},
			"limit": {strconv.Itoa(min(query.Limit-len(log.Items), longestAuditPage))},
		}, &page)
		log = audit.Page{Total: page.Total, Items: append(log.Items, page.Items...), Next: page.Next}
		if err != nil || log.Next == "" || len(log.Items) >= query.Limit {
			return log, err
		}
	}
}
