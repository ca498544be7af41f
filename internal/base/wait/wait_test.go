package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestASignalSentEarlyIsKeptOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signal, began := NewSignal(), time.Now()
		signal.Send()
		signal.Send()
		for _, want := range []time.Duration{0, time.Hour} {
			if live := Or(t.Context(), time.Hour, signal); !live || time.Since(began) != want {
				t.Errorf("got %t after %s, want true after %s", live, time.Since(began), want)
			}
		}
	})
}

func TestWaitingEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond)
		defer cancel()
		rounds := 0
		Every(ctx, time.Second, func() { rounds++ })
		if live := For(ctx, time.Hour); rounds != 3 || live {
			t.Errorf("%d rounds, and For gave %t", rounds, live)
		}
	})
}
