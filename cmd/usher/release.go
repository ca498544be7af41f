package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func releaseCommand(a *app) *cobra.Command {
	var targets targetFlags
	var force, detach, ifExists bool
	command := &cobra.Command{
		Use:     "release [REQUEST...]",
		Aliases: []string{"cancel"},
		Short:   "Cancel or release requests",
		Long: `Cancel or release requests, in any state, and wait until their jobs have stopped. It is safe to repeat,
and usher cancel is the same command. An array's members are cancelled with it. The command exits with 1 if a
stage that runs on release fails.

` + targetsHelp,
		Example: "usher release pr-42\nusher release pr-42 --if-exists\nusher cancel --label experiment=7",
		Args:    targets.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := targets.refs(cmd.Context(), a, args, queue.Waiting, queue.Starting, queue.Pending, queue.Claimed, queue.Stopping, queue.Asleep)
			if err != nil {
				return err
			}
			if len(refs) == 0 {
				a.note("No live request matches.")
			}
			owner := targets.owner
			if ifExists && owner == "" { // an operator would get another owner's namesake
				if owner, err = callerName(cmd.Context(), a); err != nil {
					return err
				}
			}
			return stopAll(cmd, a, refs, detach, func(ref string) (r wire.Request, err error) {
				query := url.Values{"owner": {owner}, "force": {ifSet(force)}}
				err = a.client.Do(cmd.Context(), client.Call{Method: http.MethodDelete, Path: client.Path("job", ref), Query: query}, &r)
				if ifExists && isNoRequest(err) {
					a.note("There is no request %q, so there is nothing to release.", ref)
					return r, errNothingToStop
				}
				return r, err
			})
		},
	}
	targets.addTo(command)
	command.Flags().BoolVar(&force, "force", false, "even if other requests depend on it")
	command.Flags().BoolVar(&ifExists, "if-exists", false, "succeed also if there is no such request; a name is then only yours, or --owner's")
	command.Flags().BoolVarP(&detach, "detach", "d", false, "do not wait until its jobs have stopped")
	return command
}

// errNothingToStop has stopAll pass a request over.
var errNothingToStop = errors.New("there is nothing to stop")

// isNoRequest tells Usher's own answer from the 404 of a wrong address, after which the request would live on.
func isNoRequest(err error) bool {
	return client.StatusOf(err) == http.StatusNotFound && strings.HasPrefix(err.Error(), "there is no request")
}

// stopAll stops every request before it waits for any, and one wrong name stops no other.
func stopAll(cmd *cobra.Command, a *app, refs []string, detach bool, stop func(ref string) (wire.Request, error)) error {
	var errs []error
	var stopping []wire.Request
	for _, ref := range refs {
		r, err := stop(ref)
		if errors.Is(err, errNothingToStop) {
			continue
		}
		if err == nil {
			stopping = append(stopping, r)
		} else if errs = append(errs, err); concernsAll(cmd.Context(), err) {
			break
		}
	}
	var caller string
	if len(stopping) > 0 {
		caller, _ = callerName(cmd.Context(), a) // Without it, every owner is named.
	}
	for _, r := range stopping {
		var err error
		if !detach {
			r, err = awaitEnd(cmd, a, r)
		}
		var whose string
		if r.Owner != caller {
			whose = " Its owner is " + plain(r.Owner) + "."
		}
		outcome := "is " + r.State
		if r.State == queue.Failed {
			outcome = "has failed, and nothing is left to stop"
		}
		errs = append(errs, err, a.show(r, func() { a.say("Request %s %s.%s", r.ID, outcome, whose) }), failedOnRelease(&r))
	}
	return errors.Join(errs...)
}

// failedOnRelease returns an error if something that was to run on release has not succeeded.
func failedOnRelease(r *wire.Request) error {
	var errs []error
	for _, name := range stageOrder(r) {
		if f := r.Stages[name].Failure; f != nil && f.Reason == decide.ReleaseStageFailed {
			errs = append(errs, fmt.Errorf("on the release of request %s, %w%s", r.ID, f, lastLines("The task's last lines", f)))
		}
	}
	return errors.Join(errs...)
}

func addOwnerFlag(command *cobra.Command, owner *string) {
	command.Flags().StringVar(owner, "owner", "", "the `owner` whose name REQUEST is, if not yours")
}

// awaitEnd says what a slow release is waiting for, such as an approval.
func awaitEnd(cmd *cobra.Command, a *app, r wire.Request) (wire.Request, error) {
	for told := ""; r.State == queue.Stopping; {
		latest, err := readPatiently[wire.Request](cmd.Context(), a, client.Path("job", r.ID), url.Values{"wait": {"5s"}})
		if err != nil {
			return r, err
		}
		if r = latest; r.State == queue.Stopping && r.Reason != told {
			told = r.Reason
			a.note("Request %s is stopping: %s", r.ID, plain(strings.TrimPrefix(told, "released on request; ")))
		}
	}
	return r, nil
}

// actOn posts to one of a request's actions.
func actOn(cmd *cobra.Command, a *app, ref, owner, action string, body any) (r wire.Request, err error) {
	call := client.Call{Method: http.MethodPost, Path: client.Path("job", ref, action), Query: url.Values{"owner": {owner}}, Body: body}
	err = a.client.Do(cmd.Context(), call, &r)
	return r, err
}
