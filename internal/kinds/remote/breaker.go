package remote

import (
	"context"
	"sync"
	"time"
)

const (
	// probeEvery is the least time between two probes of an absent module.
	probeEvery = 500 * time.Millisecond
	// probePatience is how long the call that starts a probe waits for it: long
	// enough to go through at once if the module is back.
	probePatience = 100 * time.Millisecond
)

// breaker makes calls to an absent module fail at once. A probe, not a real
// call, finds out when it is back, so no caller waits out a time-out twice.
type breaker struct {
	mu      sync.Mutex
	cause   error // nil while the module answers
	probed  time.Time
	probing bool
}

func (b *breaker) trip(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cause = cause
}

// allow returns nil if a call may be made, and otherwise why not.
func (b *breaker) allow(ctx context.Context, probe func() error) error {
	if done := b.startProbe(probe); done != nil {
		select {
		case <-done:
		case <-time.After(probePatience):
		case <-ctx.Done():
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.cause
}

// startProbe returns nil if no probe is due.
func (b *breaker) startProbe(probe func() error) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cause == nil || b.probing || time.Since(b.probed) < probeEvery {
		return nil
	}
	b.probing = true
	done := make(chan struct{})
	go func() {
		defer close(done)
		cause := probe()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.cause, b.probed, b.probing = cause, time.Now(), false
	}()
	return done
}
