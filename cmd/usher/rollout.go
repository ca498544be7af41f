package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
)

// rolloutFlags is the flags of usher rollout.
type rolloutFlags struct {
	inputFlags
	body                wire.RolloutOrder
	labels              []string
	dryRun, yes, detach bool
}

func rolloutCommand(a *app) *cobra.Command {
	var f rolloutFlags
	command := &cobra.Command{
		Use:   "rollout TEMPLATE:REVISION",
		Short: "Move live requests to another revision, in batches",
		Long: `Print the plans for moving a template's live requests to a revision or tag, ask, and then
change them a batch at a time. Usher carries on if the command is interrupted.

The command exits with 1 if the rollout stops, is paused, or leaves a request behind.
Where the commands below take a ROLLOUT, give its ID, or a template's name for its newest.`,
		Example: `usher rollout lab:7 --dry-run
usher rollout lab:stable --label class=monday --batch 10 --max-rollbacks 3 --yes`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && !strings.Contains(args[0], ":") {
				return fmt.Errorf("%q is no command, and names no revision as %[2]s:7 or %[2]s:latest would", args[0], plain(args[0]))
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if f.body.Inputs, err = f.inputs(cmd.InOrStdin()); err == nil {
				f.body.Labels, err = parsePairs("--label", f.labels)
			}
			if err == nil && (f.body.BatchSize < 1 || f.body.MaxRollbacks < 1) {
				err = errors.New("--batch and --max-rollbacks are at least 1")
			}
			if err != nil {
				return usageError(cmd, err)
			}
			f.body.Template = args[0]
			return f.run(cmd.Context(), a, cmd.InOrStdin())
		},
	}
	f.inputFlags.addTo(command)
	flags := command.Flags()
	flags.StringVar(&f.body.From, "from", "", "only requests of this `template`, as name or name:revision (default any revision of TEMPLATE)")
	flags.StringVar(&f.body.Owner, "owner", "", "only this `owner`'s requests")
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "only requests with this label, as `name=value`; may be repeated")
	flags.IntVar(&f.body.BatchSize, "batch", 5, "the `number` of requests to change at once, up to 100")
	flags.IntVar(&f.body.MaxRollbacks, "max-rollbacks", 1, "stop once this `number` of changes have rolled back, failed or run out of time")
	flags.StringVar((*string)(&f.body.BatchTimeout), "batch-timeout", "15m", "the `duration` for which a batch is waited for")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only print the plans")
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the rollout's ID and do not wait")
	command.AddCommand(rolloutListCommand(a), rolloutShowCommand(a), rolloutFollowCommand(a),
		rolloutAction(a, "pause", "Have a rollout begin no more changes"),
		rolloutAction(a, "resume", "Have a paused or stopped rollout go on"),
		rolloutAction(a, "undo", "Move a rollout's requests back, but for those that have been changed since"))
	return command
}

func (f *rolloutFlags) run(ctx context.Context, a *app, stdin io.Reader) error {
	plans, err := readPlans(ctx, a, f.body)
	if err != nil {
		return err
	}
	if f.dryRun {
		return a.show(plans, func() { printPlans(a, plans, "would") })
	}
	verb := "would"
	if f.yes {
		verb = "will"
	}
	// Standard output is kept for the result.
	printPlans(&app{stdout: a.stderr, stderr: a.stderr}, plans, verb)
	switch movable, refused := countPlans(plans); {
	case movable == 0 && refused > 0:
		return errors.New("no request can be moved; give the inputs that the revision needs with --input")
	case movable == 0:
		return a.show(plans, func() {})
	case !f.yes:
		if err := confirm(ctx, a, stdin, fmt.Sprintf("Move them, %d at a time?", f.body.BatchSize)); err != nil {
			return err
		}
	}
	f.body.Pins = plans.Pins
	var r wire.Rollout
	if err := a.client.Post(ctx, "/rollouts", f.body, &r); err != nil {
		return err
	}
	if f.detach {
		return a.show(r, func() { a.say("%s", r.ID) })
	}
	return followRollout(ctx, a, r)
}

// confirm returns an error unless the answer is yes.
func confirm(ctx context.Context, a *app, stdin io.Reader, question string) error {
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(stdin).ReadString('\n') // At the end of the input there is no answer.
		answers <- line
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case answer := <-answers:
		switch strings.ToLower(strings.TrimSpace(answer)) {
		case "y", "yes":
			return nil
		case "":
			a.note("")
		}
	}
	return errors.New("nothing was changed; to go ahead, answer y or give --yes")
}
