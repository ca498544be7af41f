package main

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/api"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/queue"
)

func releaseCommand(a *app) *cobra.Command {
	var owner string
	var force, detach bool
	command := &cobra.Command{
		Use:   "release REQUEST...",
		Short: "Cancel or release requests",
		Long:  "Cancel or release requests, in any state, and wait until their jobs have stopped. It is safe to repeat.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// All are released before any is waited for, and one wrong name stops no other.
			var errs []error
			var released []api.Request
			for _, ref := range args {
				var r api.Request
				query := url.Values{"owner": {owner}, "force": {ifSet(force)}}
				if err := a.client.Do(cmd.Context(), client.Call{Method: http.MethodDelete, Path: client.Path("job", ref), Query: query}, &r); err != nil {
					errs = append(errs, err)
					continue
				}
				released = append(released, r)
			}
			for _, r := range released {
				var err error
				if !detach {
					r, err = awaitEnd(cmd, a, r)
				}
				errs = append(errs, err, a.show(r, func() { a.say("Request %s is %s.", r.ID, r.State) }))
			}
			return errors.Join(errs...)
		},
	}
	addOwnerFlag(command, &owner)
	command.Flags().BoolVar(&force, "force", false, "even if other requests depend on it")
	command.Flags().BoolVarP(&detach, "detach", "d", false, "do not wait until its jobs have stopped")
	return command
}

func addOwnerFlag(command *cobra.Command, owner *string) {
	command.Flags().StringVar(owner, "owner", "", "the `owner` whose name REQUEST is, if not yours")
}

// awaitEnd says what a slow release is waiting for, such as an approval.
func awaitEnd(cmd *cobra.Command, a *app, r api.Request) (api.Request, error) {
	for told := ""; r.State == queue.Stopping; {
		latest, err := client.Retry(cmd.Context(), func() (latest api.Request, err error) {
			err = a.client.Get(cmd.Context(), client.Path("job", r.ID), url.Values{"wait": {"5s"}}, &latest)
			return latest, err
		})
		if err != nil {
			return r, err
		}
		if r = latest; r.State == queue.Stopping && r.Reason != told {
			told = r.Reason
			a.note("Request %s is still stopping: %s", r.ID, plain(told))
		}
	}
	return r, nil
}

// actOn posts to one of a request's actions.
func actOn(cmd *cobra.Command, a *app, ref, owner, action string, body any) (r api.Request, err error) {
	call := client.Call{Method: http.MethodPost, Path: client.Path("job", ref, action), Query: url.Values{"owner": {owner}}, Body: body}
	err = a.client.Do(cmd.Context(), call, &r)
	return r, err
}
