// Package wait is how background work passes the time between its rounds.
package wait

import (
	"context"
	"time"
)

// For waits a while, and reports whether ctx is still live.
func For(ctx context.Context, d time.Duration) bool { return Or(ctx, d, nil) }

// Or waits a while or for a signal, and reports whether ctx is still live.
func Or(ctx context.Context, d time.Duration, signal <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Every calls do once in each interval, first at the end of one, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ; do() {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// Signal wakes one goroutine. One that is sent while that is busy is kept.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
