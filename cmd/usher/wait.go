package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// shownFailures is how many failures a summary spells out.
const shownFailures = 5

func waitCommand(a *app) *cobra.Command {
	var targets targetFlags
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait [REQUEST...]",
		Short: "Wait until requests are claimed or have ended",
		Long: `Wait until requests are claimed or have ended. The command exits with 0 only if each of them, and each
member of an array, is claimed or has completed. Ctrl-C and --timeout cancel nothing.

` + targetsHelp,
		Example: "usher wait sweep\nusher wait --label experiment=7 --timeout 2h",
		Args:    targets.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := targets.refs(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			if len(refs) == 0 {
				return errors.New("no request matches, so there is nothing to wait for")
			}
			requests := make([]wire.Request, len(refs))
			for i, ref := range refs {
				if requests[i], err = readRequest(cmd.Context(), a, ref, targets.owner); err != nil {
					return err
				}
			}
			return waitForAll(cmd.Context(), a, requests, timeout)
		},
	}
	targets.addTo(command)
	durationFlag(command.Flags(), &timeout, "timeout", 0, "stop waiting after this long, and exit with 124")
	return command
}

// waitForAll shows the stages of a lone request, and otherwise a bar of how many are over.
func waitForAll(ctx context.Context, a *app, requests []wire.Request, timeout time.Duration) error {
	if len(requests) == 1 && requests[0].Members == nil {
		w := watcher{app: a, request: requests[0], timeout: timeout, fromNow: true}
		return w.withHint(w.watch(ctx))
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var sum tally
	for i := range requests {
		sum.add(&requests[i], 1)
	}
	bar := newProgressBar(a)
	for i := range requests {
		for r := &requests[i]; !wire.Settled(r.State); {
			bar.draw(sum, waitingFor(r))
			// An array's counts change without an event, so the poll is short.
			latest, err := readPatiently[wire.Request](ctx, a, client.Path("job", r.ID), url.Values{"wait": {"1s"}})
			if err != nil {
				bar.finish(sum)
				return stoppedWatching(ctx, timeout, err)
			}
			sum.add(r, -1)
			*r = latest
			sum.add(r, 1)
		}
	}
	bar.finish(sum)
	return reportOn(ctx, a, requests, sum)
}

func waitingFor(r *wire.Request) string {
	if r.State == queue.Waiting || r.State == queue.Pending {
		return r.Reason
	}
	return ""
}

// reportOn prints how requests have ended, and returns an error unless all went well.
func reportOn(ctx context.Context, a *app, requests []wire.Request, sum tally) error {
	var shown any = wire.List[wire.Request]{Items: requests}
	if len(requests) == 1 {
		shown = requests[0]
	}
	err := a.show(shown, func() {
		a.say("%s", sum)
		if len(requests) == 1 {
			a.note("For each member's result: usher results %s", requests[0].ID)
		}
	})
	var lines []string
	for i := range requests {
		if r := &requests[i]; r.State != queue.Claimed && r.State != queue.Completed && len(lines) < shownFailures {
			lines = append(lines, fmt.Sprintf("request %s %s", joinParts(" ", r.ID, r.Name), joinParts(": ", r.State, whyEnded(r))))
			lines = append(lines, failedMembers(ctx, a, r)...)
		}
	}
	if len(lines) == 0 {
		return err
	}
	return errors.New(strings.Join(lines, "\n"))
}

// whyEnded is the failure of a request that has one, and otherwise its reason.
func whyEnded(r *wire.Request) string {
	if r.State == queue.Failed && r.Failure != nil {
		return cmp.Or(r.Failure.Error(), r.Failure.Reason)
	}
	return r.Reason
}
