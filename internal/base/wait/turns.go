package wait

import (
	"context"
	"time"
)

// Take returns a turn that is due, or else how long to rest.
type Take func(context.Context) (turn func(context.Context) error, rest time.Duration, err error)

// TakeTurns does whatever is due until ctx ends, and reports each error. A hint cuts a rest short.
func TakeTurns(ctx context.Context, take Take, hint <-chan struct{}, report func(error)) {
	for {
		turn, rest, err := take(ctx)
		if turn != nil {
			err = turn(ctx)
		}
		if err != nil && ctx.Err() == nil {
			report(err)
		}
		if !Or(ctx, rest, hint) {
			return
		}
	}
}
