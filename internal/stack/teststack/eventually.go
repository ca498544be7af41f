package teststack

import (
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen. It is
// long so that a busy machine does not fail a test, and says nothing of speed.
const Patience = 60 * time.Second

// Eventually polls until the condition holds, and fails the test after Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for: %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
