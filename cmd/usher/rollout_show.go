package main

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/internal/wire"
)

// exceptionsShown is how many requests of each state a summary names.
const exceptionsShown = 20

func rolloutListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List rollouts, newest first", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return showList(cmd.Context(), a, "/rollouts", url.Values{}, printRollouts)
		},
	}
}

func printRollouts(a *app, all []wire.Rollout) {
	if len(all) == 0 {
		a.say("No rollouts; start one with usher rollout TEMPLATE:REVISION.")
		return
	}
	rows := a.table("ID", "TO", "STATE", "BY", "BEGAN", "REQUESTS")
	for _, r := range all {
		rows.row(r.ID, r.Template, r.State, r.By, ago(r.CreatedAt), describeCounts(r))
	}
	rows.flush()
}

func rolloutShowCommand(a *app) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use: "show ROLLOUT", Short: "Show a rollout, what it waits for, and the requests that it did not move", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var shown struct {
				wire.Rollout
				Requests []wire.RolloutRequest `json:"requests"`
			}
			ctx := cmd.Context()
			if err := a.client.Get(ctx, client.Path("rollouts", args[0]), nil, &shown.Rollout); err != nil {
				return err
			}
			if all {
				shown.Requests, err = readAllRolloutRequests(ctx, a, shown.ID)
			} else {
				shown.Requests, err = readExceptions(ctx, a, shown.Rollout)
				shown.Requests = append(slices.Clone(shown.Batch), shown.Requests...)
			}
			if err != nil {
				return err
			}
			return a.show(shown, func() {
				printRollout(a, shown.Rollout)
				if len(shown.Requests) > 0 {
					a.say("")
					printRolloutRequests(a, shown.Requests)
				}
			})
		},
	}
	command.Flags().BoolVar(&all, "all", false, "list every request, and not only the first 20 of each state that needs a look")
	return command
}

func printRollout(a *app, r wire.Rollout) {
	selection := []string{r.From}
	if r.Owner != "" {
		selection = append(selection, "owner "+r.Owner)
	}
	selection = append(selection, asPairs(r.Labels)...)
	rows := a.table()
	rows.row("Rollout", r.ID)
	rows.row("To", r.Template)
	rows.row("Selects", strings.Join(selection, ", "))
	if len(r.Inputs) > 0 {
		rows.row("Sets inputs", strings.Join(r.Inputs, ", "))
	}
	rows.row("Rules", fmt.Sprintf("batch %d, max rollbacks %d, batch timeout %s", r.BatchSize, r.MaxRollbacks, r.BatchTimeout))
	rows.row("Began", ago(r.CreatedAt)+", by "+r.By)
	if r.Undo && r.Reason != "" {
		r.State += " while undoing"
	}
	rows.row("State", strings.TrimSuffix(r.State+": "+r.Reason, ": "))
	rows.row("Requests", describeCounts(r))
	if !r.KeptUntil.IsZero() {
		rows.row("Kept until", r.KeptUntil.Format(time.RFC3339))
	}
	rows.flush()
}

func printRolloutRequests(a *app, requests []wire.RolloutRequest) {
	if len(requests) == 0 {
		return
	}
	rows := a.table("REQUEST", "NAME", "OWNER", "FROM", "STATE", "DETAIL")
	for _, r := range requests {
		rows.row(r.Request, r.Name, r.Owner, r.From, r.State, r.Detail)
	}
	rows.flush()
}

// readExceptions reads the first few requests of each state that has a reason to it.
func readExceptions(ctx context.Context, a *app, r wire.Rollout) (found []wire.RolloutRequest, _ error) {
	for _, state := range course.ItemStates {
		if r.Counts[string(state)] == 0 || !state.LeftBehind() && state != course.Skipped {
			continue
		}
		page, err := readRolloutRequests(ctx, a, r.ID, url.Values{"state": {string(state)}, "limit": {strconv.Itoa(exceptionsShown)}})
		if err != nil {
			return nil, err
		}
		found = append(found, page.Items...)
	}
	return found, nil
}

func readAllRolloutRequests(ctx context.Context, a *app, id string) (found []wire.RolloutRequest, _ error) {
	for cursor := ""; ; {
		page, err := readRolloutRequests(ctx, a, id, url.Values{"cursor": {cursor}, "limit": {strconv.Itoa(longestPage)}})
		if found, cursor = append(found, page.Items...), page.Next; err != nil || cursor == "" {
			return found, err
		}
	}
}

func readRolloutRequests(ctx context.Context, a *app, id string, query url.Values) (wire.RolloutRequestPage, error) {
	return readPatiently[wire.RolloutRequestPage](ctx, a, client.Path("rollouts", id, "requests"), query)
}
