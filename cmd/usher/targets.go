package main

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

const targetsHelp = `Give each request by ID or name, or pick them with --label, --template, --since and --until.
Those pick among your own requests, or among --owner's.`

// targetFlags says which requests a command acts on, if its arguments do not.
type targetFlags struct{ searchFlags }

func (f *targetFlags) addTo(command *cobra.Command) {
	f.searchFlags.addTo(command)
	command.Flags().Lookup("owner").Usage = "the `owner` whose requests they are, if not yours"
}

// checkArgs runs before variables are read, so a USHER_LABEL that is meant for
// usher submit never turns a bare command into one for many requests.
func (f *targetFlags) checkArgs(_ *cobra.Command, args []string) error {
	picks := len(f.labels) > 0 || f.template != "" || f.since != "" || f.until != ""
	switch {
	case picks && len(args) > 0:
		return errors.New("give either requests or a filter, not both")
	case !picks && len(args) == 0:
		return errors.New("give a request's ID or name, or a filter such as --label")
	}
	return nil
}

// refs returns the arguments, or else the IDs of the matches in any of the states, oldest
// first. An array stands for its members.
func (f *targetFlags) refs(ctx context.Context, a *app, args []string, states ...string) ([]string, error) {
	if len(args) > 0 {
		return args, nil
	}
	query := f.query()
	if f.owner == "" { // an operator would get everyone's
		caller, err := callerName(ctx, a)
		if err != nil {
			return nil, err
		}
		query.Set("owner", caller)
	}
	var ids []string
	for page, err := range requestPages(ctx, a, query) {
		if err != nil {
			return nil, err
		}
		for _, r := range page.Items {
			if len(states) == 0 || slices.Contains(states, r.State) {
				ids = append(ids, r.ID)
			}
		}
	}
	slices.Reverse(ids)
	return ids, nil
}

// callerName returns the owner that the server takes the caller for.
func callerName(ctx context.Context, a *app) (string, error) {
	var caller auth.Principal
	err := a.client.Get(ctx, "/whoami", nil, &caller)
	return caller.Subject, err
}

// requestPages follows a list's cursor to its end, or to an error, which comes last.
func requestPages(ctx context.Context, a *app, query url.Values) iter.Seq2[wire.RequestPage, error] {
	query.Set("limit", strconv.Itoa(longestPage))
	return client.Pages(ctx, a.client, "/job", query, func(page wire.RequestPage) string { return page.Next })
}

// concernsAll reports whether the call for the next request would fail as this one did.
func concernsAll(ctx context.Context, err error) bool {
	status := client.StatusOf(err)
	return ctx.Err() != nil || status == 0 || status == http.StatusUnauthorized || status == http.StatusTooManyRequests
}
