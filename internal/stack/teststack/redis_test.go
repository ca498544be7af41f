package teststack_test

import (
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestEachRedisIsPrivate(t *testing.T) {
	first, second := teststack.Redis(t), teststack.Redis(t)
	if err := first.Set(t.Context(), "key", "value", 0).Err(); err != nil {
		t.Fatal(err)
	}
	if n, err := second.Exists(t.Context(), "key").Result(); n != 0 || err != nil {
		t.Fatalf("the second server has %d of the first one's keys (error %v)", n, err)
	}
}
