package wait

import (
	"context"
	"time"
)

const (
	// RetryAfter is how long a turn waits for another try, as after the death of the replica that took it.
	RetryAfter = 5 * time.Second
	// OutageRest is how long to rest when it cannot be told what is due.
	OutageRest = time.Second
	// longestRest bounds how late a lost hint, or a clock that is set forward, makes a turn.
	longestRest = 15 * time.Second
)

// RestUntil returns how long to rest before the next turn. Its time is zero if there is none.
func RestUntil(next, now time.Time) time.Duration {
	if next.IsZero() {
		return longestRest
	}
	return min(next.Sub(now), longestRest)
}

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
