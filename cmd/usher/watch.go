package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// exitTimeout is what timeout(1) exits with.
const exitTimeout = 124

var errStoppedWatching = errors.New("stopped watching")

// waitFlags says how long a command stays for its result.
type waitFlags struct {
	detach  bool
	timeout time.Duration
}

func (f *waitFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVarP(&f.detach, "detach", "d", false, "print the request's ID and do not wait")
	durationFlag(command.Flags(), &f.timeout, "timeout", 0, "stop waiting after this long, and exit with 124")
}

// watcher shows a request's progress until there is a result, and then that.
type watcher struct {
	*app
	request wire.Request
	// change, if there is one, must be over too.
	change *queue.ChangeReport
	// movesTo is the template that the change names, if it names one.
	movesTo string
	timeout time.Duration
	// fromNow passes over the request's past, which may hold a failure that was retried.
	fromNow bool
	started time.Time
}

func (w *watcher) watch(ctx context.Context) error {
	w.started = time.Now()
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.timeout)
		defer cancel()
	}
	query := url.Values{"position": {"true"}}
	if w.change != nil || w.fromNow {
		query.Set("after", w.request.LastEvent)
	}
	if w.change != nil {
		w.progress("Changing request %s", joinParts(" to ", w.request.ID, plain(w.movesTo)))
	} else {
		w.progress("Request %s: %s:%d", w.request.ID, w.request.Template, w.request.Revision)
	}

	path := client.Path("job", w.request.ID)
	var err error
	if !w.done(w.request.State) {
		err = w.client.Follow(ctx, path+"/events", query, w.hear)
	}
	if err == nil {
		w.request, err = readPatiently[wire.Request](ctx, w.app, path, nil)
	}
	if err != nil {
		return stoppedWatching(ctx, w.timeout, err)
	}
	return w.result()
}

func stoppedWatching(ctx context.Context, timeout time.Duration, err error) error {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return &exitError{exitTimeout, fmt.Errorf("%w after %s", errStoppedWatching, timeout)}
	case ctx.Err() != nil:
		return &exitError{exitInterrupted, errStoppedWatching}
	}
	return fmt.Errorf("%w: %w", errStoppedWatching, err)
}

// withHint says how to get back to a request that goes on unwatched.
func (w *watcher) withHint(err error) error {
	if errors.Is(err, errStoppedWatching) {
		return fmt.Errorf("%w\nThe request goes on; see usher status %s, or end it with usher release %[2]s", err, w.request.ID)
	}
	return err
}

func (w *watcher) done(state string) bool {
	return wire.Settled(state) && (state != queue.Claimed || w.change == nil || w.change.Over())
}

func (w *watcher) hear(sent client.Event) error {
	if sent.Name == "position" {
		var position wire.Position
		if err := json.Unmarshal(sent.Data, &position); err != nil {
			return err
		}
		w.step(queue.Waiting, describePosition(position))
		return nil
	}
	var event queue.Event
	if err := json.Unmarshal(sent.Data, &event); err != nil {
		return err
	}
	if event.Failure == nil || event.Type != queue.Failed { // the result tells of that
		w.step(describeEvent(&event))
	}
	// Once a change is superseded, the result is that of the one in its place.
	if report := event.Change; report != nil && w.change != nil && (report.ID == w.change.ID || w.change.State == queue.ChangeSuperseded) {
		if w.change = report; report.State == queue.ChangeSuperseded {
			return nil
		}
	}
	if w.done(event.State) {
		return client.ErrStop
	}
	return nil
}

func (w *watcher) step(subject, text string) {
	w.progress("%7s  %-12s %s", brief(time.Since(w.started)), plain(subject), plain(text))
}

func (w *watcher) progress(format string, args ...any) {
	if !w.json {
		w.note("%s", strings.TrimRight(fmt.Sprintf(format, args...), " "))
	}
}

func (w *watcher) result() error {
	r := w.request
	if w.change != nil {
		r.Change = w.change
	}
	verdict := verdictOn(&r, w.change)
	err := w.show(r, func() {
		if verdict != nil {
			return
		}
		if w.note(""); r.State == queue.Asleep {
			w.note("Request %s is asleep, and gets the change when it wakes.", r.ID)
			return
		}
		for _, name := range slices.Sorted(maps.Keys(r.Outputs)) {
			w.say("%s = %s", name, plain(asText(r.Outputs[name])))
		}
		if len(r.Outputs) == 0 {
			w.printStageResults(&r)
		}
		if r.State == queue.Claimed {
			w.note("\nWhen you are done: usher release %s", r.ID)
		}
	})
	return cmp.Or(verdict, err)
}

// printStageResults stands in for the outputs of a template that has none.
func (w *watcher) printStageResults(r *wire.Request) {
	for _, name := range stageOrder(r) {
		for _, address := range addressesOf(r.Stages[name]) {
			w.say("%s.%s", name, strings.Replace(plain(address), "=", " = ", 1))
		}
		for _, code := range asPairs(exitCodesOf(r.Stages[name])) {
			w.say("%s.%s", name, strings.Replace(plain(code), "=", " exited with ", 1))
		}
	}
}

// verdictOn returns nil for a success, and otherwise what a person needs to know.
func verdictOn(r *wire.Request, change *queue.ChangeReport) error {
	switch {
	case r.State == queue.Failed && r.Failure != nil:
		text := fmt.Sprintf("request %s failed (%s): %v", r.ID, r.Failure.Reason, r.Failure)
		text += lastLines("The task's last lines", r.Failure)
		if change != nil {
			text += lastLines("The last lines of the run that failed the change", change.Failure)
		}
		return &exitError{exitCodeOf(r), errors.New(text)}
	case r.State == queue.Asleep && r.Failure != nil:
		return fmt.Errorf("request %s could not be woken (%s), and is asleep again: %w%s",
			r.ID, r.Failure.Reason, r.Failure, lastLines("The task's last lines", r.Failure))
	case r.State == queue.Asleep && change != nil:
		return nil
	case r.State != queue.Claimed && r.State != queue.Completed:
		return fmt.Errorf("request %s is %s: %s", r.ID, r.State, r.Reason)
	case change == nil || change.State == queue.ChangeApplied:
		return nil
	case change.State == queue.ChangeRolledBack:
		return fmt.Errorf("the change was rolled back, and request %s runs as before: %s%s",
			r.ID, change.Detail, lastLines("The task's last lines", change.Failure))
	}
	return fmt.Errorf("the change to request %s was not made: %s", r.ID, change.Detail)
}

// lastLines is to follow a message, and is empty if the failure has none.
func lastLines(heading string, f *failure.Failure) string {
	if f == nil || len(f.Logs) == 0 {
		return ""
	}
	return "\n" + heading + ":\n  " + strings.Join(f.Logs, "\n  ")
}

// exitCodeOf gives the exit code of the batch task that failed a request, or 1.
func exitCodeOf(r *wire.Request) int {
	codes := exitCodesOf(r.Stages[r.Failure.Stage])
	for _, task := range slices.Sorted(maps.Keys(codes)) {
		if code, _ := strconv.Atoi(asText(codes[task])); code > 0 && code < 256 {
			return code
		}
	}
	return 1
}
