package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// submission is the flags of usher submit.
type submission struct {
	inputFlags
	waitFlags
	arrayFlags
	body           wire.Declaration
	priority       int
	labels, after  []string
	notBefore, key string
	tied           bool
}

func submitCommand(a *app) *cobra.Command {
	var s submission
	command := &cobra.Command{
		Use:   "submit TEMPLATE",
		Short: "Ask for an environment, and wait until it is ready",
		Long: `Ask for an environment. TEMPLATE is a name, name:revision or name:tag.

The command shows the request's position and each stage's progress, and prints the
outputs once it is claimed or has completed. It exits with 1 if the request fails,
or with the task's own exit code if a batch stage does. Ctrl-C and --timeout only
stop the watching, unless --wait is given.

With --name, a live request of that name is changed to this template and these
inputs, and the command exits with 1 if the change is rolled back. It gets each
--label, the --ttl from now and, if it is waiting, the --priority. Whatever cannot
be applied is a warning.

With --each or --each-file it makes an array: one member for each combination of
values, or for each row. The command shows a progress bar, and exits with 1 unless
every member completes. If any member's inputs are wrong, nothing is submitted.`,
		Example: `usher submit guestbook
usher submit workshop:stable -i size=large --ttl 2h
usher submit preview --name pr-42 -i commit=9f2c1e0
usher submit migration --wait --timeout 20m
usher submit train --name sweep --each seed=1..200 --each rate=0.1,0.01 --max-running 20
usher submit train --each-file sweep.csv --wait
usher submit report --after sweep --detach`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s.body.Template = args[0]
			if err := s.complete(cmd); err != nil {
				return &exitError{exitUsage, err}
			}
			return s.run(cmd.Context(), a, cmd.InOrStdin())
		},
	}
	s.addBodyFlags(command)
	s.waitFlags.addTo(command)
	flags := command.Flags()
	flags.StringVar(&s.body.Name, "name", "", "a `name` to use in place of the ID; a live request that has it is changed")
	flags.StringVar(&s.notBefore, "not-before", "", "start no sooner than this `time` (RFC 3339), or this long from now")
	flags.StringArrayVar(&s.body.Replace, "replace", nil, "with --name, destroy this `stage` and create it again; may be repeated")
	flags.StringVar(&s.key, "idempotency-key", "", "a repeat with the same `key` gives the same request")
	flags.BoolVar(&s.tied, "wait", false, "for CI: wait for the result, and cancel the new request on Ctrl-C, SIGTERM or --timeout")
	for one, other := range map[string]string{"wait": "detach", "name": "idempotency-key"} {
		command.MarkFlagsMutuallyExclusive(one, other)
		rivals(flags, one, other)
	}
	return command
}

// addBodyFlags adds the flags that a schedule takes too.
func (s *submission) addBodyFlags(command *cobra.Command) {
	flags := command.Flags()
	s.inputFlags.addTo(command)
	s.arrayFlags.addTo(command)
	flags.StringVar(&s.body.Owner, "owner", "", "the `owner` to act for")
	flags.IntVar(&s.priority, "priority", 0, "from 1 to 100, higher first (default 50)")
	flags.StringArrayVarP(&s.labels, "label", "l", nil, "a label, as `name=value`; may be repeated")
	flags.StringVar((*string)(&s.body.TTL), "ttl", "", "release it this `duration` after it is claimed")
	flags.StringVar((*string)(&s.body.MaxWait), "max-wait", "", "fail if it has not started after this `duration`")
	flags.StringVar((*string)(&s.body.TimeLimit), "time-limit", "", "fail if its batch stages run for longer than this `duration`")
	flags.StringArrayVar(&s.after, "after", nil, "start once this `request` has completed, or with :failed or :ended after it, once it has that; may be repeated")
	flags.IntVar(&s.body.MaxRunning, "max-running", 0, "run at most this many `members` of the array at once")
	command.MarkFlagsMutuallyExclusive("each", "each-file")
	rivals(flags, "each", "each-file")
}

// complete fills in the parts of the body that need parsing.
func (s *submission) complete(cmd *cobra.Command) (err error) {
	if s.body.Inputs, err = s.inputs(cmd.InOrStdin()); err != nil {
		return err
	}
	if s.body.Labels, err = parsePairs("--label", s.labels); err != nil {
		return err
	}
	if cmd.Flags().Changed("priority") {
		s.body.Priority = wire.Scalar(strconv.Itoa(s.priority))
	}
	if len(s.body.Replace) > 0 && s.body.Name == "" {
		return errors.New("--replace needs --name, since a new request has nothing to replace")
	}
	if s.body.After, err = parseAfter(s.after); err != nil {
		return err
	}
	if err := s.arrayFlags.check(s); err != nil {
		return err
	}
	if s.notBefore == "" {
		return nil
	}
	if delay, err := duration.Parse(s.notBefore); err == nil {
		s.body.NotBefore = time.Now().Add(delay)
	} else if s.body.NotBefore, err = time.Parse(time.RFC3339, s.notBefore); err != nil {
		return fmt.Errorf("--not-before takes a time like 2030-01-31T09:00:00Z or a delay like 30m, not %q", s.notBefore)
	}
	return nil
}

// parseAfter takes only the three outcomes for what follows a colon, since a name may have colons too.
func parseAfter(texts []string) (after []wire.After, _ error) {
	for _, text := range texts {
		item := wire.After{Request: text}
		for _, on := range []string{queue.Completed, queue.Failed, "ended"} {
			if ref, found := strings.CutSuffix(text, ":"+on); found {
				item = wire.After{Request: ref, On: on}
			}
		}
		if item.Request == "" {
			return nil, fmt.Errorf("--after takes a request's ID or name, not %q", text)
		}
		after = append(after, item)
	}
	return after, nil
}

func (s *submission) run(ctx context.Context, a *app, stdin io.Reader) (err error) {
	if s.body.Each, err = s.members(ctx, a, s.body.Template, stdin); err != nil {
		return err
	}
	r, err := s.send(ctx, a)
	if err != nil {
		return s.locate(err)
	}
	warnAll(a, r.Warnings)
	changed := s.body.Name != "" && r.Change != nil
	if s.detach {
		return a.show(r, func() { a.say("%s", r.ID) })
	}
	w := watcher{app: a, request: r, timeout: s.timeout}
	if changed {
		w.change = r.Change
	}
	if r.Members != nil {
		w.progress("Array %s: %s, %d members", r.ID, templateOf(&r), r.Members.Total)
		err = waitForAll(ctx, a, []wire.Request{r}, s.timeout)
	} else {
		err = w.watch(ctx)
	}
	if errors.Is(err, errStoppedWatching) && s.tied && !changed {
		return errors.Join(err, abandon(ctx, a, r.ID))
	}
	return w.withHint(err)
}

// send rides out a Redis that is failing over, which the key makes safe. A
// server that does not answer at all is more likely a wrong address.
func (s *submission) send(ctx context.Context, a *app) (r wire.Request, err error) {
	call := client.Call{Method: http.MethodPut, Path: client.Path("job", s.body.Name), Body: s.body}
	// A live request cannot be changed into an array, nor into one that comes after another.
	if s.body.Name == "" || s.body.Each != nil || len(s.body.After) > 0 {
		call.Method, call.Path = http.MethodPost, "/job"
		call.Header = http.Header{"Idempotency-Key": {cmp.Or(s.key, rand.Text()[:16])}}
	}
	if err = a.client.Do(ctx, call, &r); client.StatusOf(err) == 0 || !client.Temporary(err) {
		return r, err
	}
	a.note("%v (trying again)", err)
	return client.Persist(ctx, a.client, client.Temporary, func() (wire.Request, error) {
		err := a.client.Do(ctx, call, &r)
		return r, err
	})
}

// abandon cancels a request that nobody is waiting for any more.
func abandon(ctx context.Context, a *app, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if err := a.client.Delete(ctx, client.Path("job", id), nil); err != nil {
		return fmt.Errorf("request %s could not be cancelled: %w", id, err)
	}
	return fmt.Errorf("request %s is cancelled", id)
}
