package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func retryCommand(a *app) *cobra.Command {
	var targets targetFlags
	var wait bool
	command := &cobra.Command{
		Use:   "retry [REQUEST...]",
		Short: "Run failed requests again, or an array's failed members",
		Long: `Put failed requests back on the list, with the same IDs and inputs. Of an array, only the members
that failed run again.

` + targetsHelp,
		Example: "usher retry sweep --wait\nusher retry --label experiment=7 --since 1d",
		Args:    targets.checkArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			refs, err := targets.refs(ctx, a, args, queue.Failed)
			if err != nil {
				return err
			}
			if len(refs) == 0 {
				a.note("No failed request matches.")
			}
			var errs []error
			var retried []wire.Request
			for i, ref := range refs {
				r, err := actOn(cmd, a, ref, targets.owner, "retry", nil)
				switch {
				case err != nil && concernsAll(ctx, err):
					return errors.Join(append(errs, fmt.Errorf("%d of %d not retried: %w", len(refs)-i, len(refs), err))...)
				case err != nil:
					errs = append(errs, fmt.Errorf("%s: %w", ref, err))
				case wait:
					retried = append(retried, r)
				default:
					errs = append(errs, a.show(r, func() { a.say("Request %s is %s again.", r.ID, r.State) }))
				}
			}
			if len(retried) > 0 {
				errs = append(errs, waitForAll(ctx, a, retried, 0))
			}
			return errors.Join(errs...)
		},
	}
	targets.addTo(command)
	command.Flags().BoolVar(&wait, "wait", false, "then wait for them, as usher wait does")
	return command
}
