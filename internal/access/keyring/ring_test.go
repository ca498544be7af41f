package keyring

import (
	"errors"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
)

const prefix = "{test}:"

func sign(t *testing.T, ring *Ring) string {
	t.Helper()
	token, err := ring.Sign(t.Context(), jwt.RegisteredClaims{
		Audience: jwt.ClaimStrings{"test"}, ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	})
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func verify(t *testing.T, ring *Ring, token string) error {
	return ring.Verify(t.Context(), token, "test", &jwt.RegisteredClaims{})
}

func rotate(t *testing.T, ring *Ring) Positions {
	t.Helper()
	positions, err := ring.Rotate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return positions
}

func TestRotationMovesEachKeyBackOnePlace(t *testing.T) {
	ring := New(teststack.Redis(t), prefix)
	first, second := rotate(t, ring), rotate(t, ring)
	if second.Previous != first.Current || second.Current != first.Next || second.Next == first.Next {
		t.Errorf("the ring went from %+v to %+v", first, second)
	}
}

func TestARepeatedScriptRotatesOnce(t *testing.T) {
	ring := New(teststack.Redis(t), prefix)
	before, seed := rotate(t, ring), newSeed()
	for range 2 {
		if err := rotateScript.Run(t.Context(), ring.client, ring.keys, seed, 0).Err(); err != nil {
			t.Fatal(err)
		}
	}
	if after, err := ring.positions(t.Context()); err != nil || after.Current != before.Next {
		t.Errorf("the ring went from %+v to %+v (%v)", before, after, err)
	}
}

func TestQuickRotationsBreakNoCallInEitherDirection(t *testing.T) {
	client := teststack.Redis(t)
	ahead, behind := New(client, prefix), New(client, prefix)
	old := sign(t, behind)
	for range 3 {
		rotate(t, ahead)
	}
	if err := verify(t, ahead, old); err != nil {
		t.Errorf("a call signed before the rotations: %v", err)
	}
	if err := verify(t, behind, sign(t, ahead)); err != nil {
		t.Errorf("a new key at a replica that has the old ring cached: %v", err)
	}
}

func TestAKeyEndsAfterTwoRotationsAndItsGrace(t *testing.T) {
	ring := New(teststack.Redis(t), prefix)
	ring.grace = time.Millisecond
	token := sign(t, ring)
	rotate(t, ring)
	if err := verify(t, ring, token); err != nil {
		t.Fatalf("after one rotation: %v", err)
	}
	rotate(t, ring)
	teststack.Eventually(t, "the token is refused", func() bool { return errors.Is(verify(t, ring, token), ErrInvalid) })
}

func TestRevokingEndsEveryTokenOnEveryReplica(t *testing.T) {
	client := teststack.Redis(t)
	here, there := New(client, prefix), New(client, prefix)
	token := sign(t, there)
	rotate(t, here)
	rotate(t, here)
	if _, err := here.Revoke(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := verify(t, here, token); !errors.Is(err, ErrInvalid) {
		t.Errorf("got %v, want a refusal", err)
	}
	teststack.Eventually(t, "the other replica refuses it", func() bool { return errors.Is(verify(t, there, token), ErrInvalid) })
}

func TestATokenServesOnePurposeAndOneInstallation(t *testing.T) {
	client := teststack.Redis(t)
	ring := New(client, prefix)
	token := sign(t, ring)
	if err := ring.Verify(t.Context(), token, "another", &jwt.RegisteredClaims{}); !errors.Is(err, ErrInvalid) {
		t.Errorf("another audience: %v", err)
	}
	if err := verify(t, New(client, "{other}:"), token); !errors.Is(err, ErrInvalid) {
		t.Errorf("another installation: %v", err)
	}
}

func TestWithoutRedisKnownKeysWorkAndUnknownOnesAreAnOutage(t *testing.T) {
	client := teststack.Redis(t)
	ring := New(client, prefix)
	known, unknown := sign(t, ring), sign(t, New(client, "{other}:"))
	_ = client.Close()
	if err := verify(t, ring, unknown); !errors.Is(err, redis.ErrClosed) || errors.Is(err, ErrInvalid) {
		t.Errorf("an unknown key: got %v, want the outage", err)
	}
	if err := verify(t, ring, known); err != nil {
		t.Errorf("a known key: %v", err)
	}
}

func TestKeysAreRotatedAndRevokedOnAFullRedis(t *testing.T) {
	client := teststack.Redis(t)
	ring := New(client, prefix)
	leaked := sign(t, ring)
	client.ConfigSet(t.Context(), "maxmemory", "1")
	rotate(t, ring)
	if _, err := ring.Revoke(t.Context()); err != nil {
		t.Fatal(err)
	}
	if verify(t, ring, leaked) == nil || verify(t, New(client, prefix), sign(t, ring)) != nil {
		t.Error("the old token works, or a new one does not")
	}
}
