package auth

import (
	"errors"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestReplicasShareEachOwnersAllowance(t *testing.T) {
	client, rate := teststack.Redis(t), must(ParseRate("4/24h"))
	replicas := []*Limiter{NewLimiter(client, prefix, rate), NewLimiter(client, prefix, rate)}
	for i := range 4 {
		if err := replicas[i%2].Take(t.Context(), "ana"); err != nil {
			t.Fatalf("call %d: %v", i, err)
		}
	}
	refusal, _ := errors.AsType[*Refusal](replicas[0].Take(t.Context(), "ana"))
	if refusal == nil || refusal.Status != 429 || refusal.RetryAfter < 5*time.Hour || refusal.RetryAfter > 6*time.Hour {
		t.Errorf("got %+v, want 429 and about six hours", refusal)
	}
	if err := replicas[0].Take(t.Context(), "bo"); err != nil {
		t.Errorf("another owner: %v", err)
	}
}

func TestTheAllowanceComesBackHoweverOftenItIsRefused(t *testing.T) {
	limiter := NewLimiter(teststack.Redis(t), prefix, must(ParseRate("1/200ms")))
	teststack.Eventually(t, "a refusal", func() bool { return limiter.Take(t.Context(), "ana") != nil })
	teststack.Eventually(t, "another call", func() bool { return limiter.Take(t.Context(), "ana") == nil })
}

func TestMalformedRatesAreRefused(t *testing.T) {
	for _, text := range []string{"10", "0/s", "-1/s", "1/", "1/0s", "1/-1s", "ten/s", "1/day"} {
		if rate, err := ParseRate(text); err == nil {
			t.Errorf("%q was read as %+v", text, rate)
		}
	}
}
