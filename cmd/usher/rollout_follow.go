package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/internal/wire"
)

const (
	// followPace keeps a rollout over thousands of waiting requests from printing a line for each.
	followPace = 300 * time.Millisecond
	// explainAfter is how long a rollout stands still before the command says what it waits for.
	explainAfter = 10 * time.Second
)

func rolloutFollowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "follow ROLLOUT", Short: "Print a rollout's progress until it comes to rest", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var r wire.Rollout
			if err := a.client.Get(cmd.Context(), client.Path("rollouts", args[0]), nil, &r); err != nil {
				return err
			}
			return followRollout(cmd.Context(), a, r)
		},
	}
}

// rolloutAction posts to the route of its name, and follows a rollout that it has set going.
func rolloutAction(a *app, name, short string) *cobra.Command {
	var detach bool
	command := &cobra.Command{
		Use: name + " ROLLOUT", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var r wire.Rollout
			if err := a.client.Post(cmd.Context(), client.Path("rollouts", args[0], name), nil, &r); err != nil {
				return err
			}
			if detach || name == "pause" {
				return a.show(r, func() { sayRollout(a, r) })
			}
			return followRollout(cmd.Context(), a, r)
		},
	}
	if name != "pause" {
		command.Flags().BoolVarP(&detach, "detach", "d", false, "do not wait")
	}
	return command
}

func isMoving(r wire.Rollout) bool {
	return r.State == string(course.Running) || r.State == string(course.Undoing)
}

// followRollout returns once the rollout is at rest and its last batch is over.
func followRollout(ctx context.Context, a *app, r wire.Rollout) error {
	told, since, explained := "", time.Now(), map[wire.RolloutRequest]bool{}
	for isMoving(r) || r.InBatch > 0 {
		if line := r.State + ": " + describeCounts(r); line != told {
			told, since = line, time.Now()
			a.note("Rollout %s is %s", r.ID, line)
		}
		for _, request := range r.Batch {
			if time.Since(since) >= explainAfter && request.Detail != "" && !explained[request] {
				explained[request] = true
				a.note("Waiting for request %s: %s", request.Request, plain(request.Detail))
			}
		}
		wait.For(ctx, followPace)
		latest, err := readPatiently[wire.Rollout](ctx, a, client.Path("rollouts", r.ID), url.Values{"after": {r.Version}, "wait": {explainAfter.String()}})
		if err != nil {
			a.note("The rollout goes on without this command. See: usher rollout follow %s", r.ID)
			return err
		}
		r = latest
	}
	return reportRollout(ctx, a, r)
}

// reportRollout prints the result, and gives an error unless every request is where it was to go.
func reportRollout(ctx context.Context, a *app, r wire.Rollout) error {
	exceptions, err := readExceptions(ctx, a, r)
	if err == nil {
		err = a.show(r, func() {
			printRolloutRequests(a, exceptions)
			sayRollout(a, r)
		})
	}
	left := 0
	for state, n := range r.Counts {
		// After an undo, one that was never moved is where it should be.
		if state := course.ItemState(state); state.LeftBehind() && r.Undo == (state == course.NotReverted) {
			left += n
		}
	}
	switch {
	case err != nil:
		return err
	case r.Reason != "" && r.Undo:
		return fmt.Errorf("%s\nTo go on undoing: usher rollout resume %s", r.Reason, r.ID)
	case r.Reason != "":
		return fmt.Errorf("%s\nTo go on: usher rollout resume %s\nTo go back: usher rollout undo %[2]s", r.Reason, r.ID)
	case left > 0:
		return fmt.Errorf("it left %s behind; see: usher rollout show %s", countRequests(left), r.ID)
	}
	return nil
}

func sayRollout(a *app, r wire.Rollout) {
	a.say("Rollout %s is %s: %s.", r.ID, r.State, describeCounts(r))
	if !isMoving(r) && r.InBatch > 0 {
		a.note("The changes that it has begun go on.")
	}
}

func describeCounts(r wire.Rollout) string {
	var parts []string
	for _, state := range course.ItemStates {
		if n := r.Counts[string(state)]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", strings.ReplaceAll(string(state), "_", " ")))
		}
	}
	if r.Selecting {
		parts = append(parts, "still selecting")
	}
	return cmp.Or(strings.Join(parts, ", "), "no requests")
}
