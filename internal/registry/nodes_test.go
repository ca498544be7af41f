package registry

import (
	"testing"
	"time"
)

func TestOnlyAChangeThatAltersAFollowedAnswerMakesItStale(t *testing.T) {
	store := newStore(t)
	nodes := NewNodes(store)
	must(t, store.Mirror(t.Context(), node, nil, []Fact{{Path: "nomad/status/ready"}}))
	follow := func() {
		_, err := nodes.Follow(t.Context(), "site/a fresh 1h")
		must(t, err)
	}
	expect := func(stale bool, after string) {
		t.Helper()
		if got := nodes.runOnce(t.Context()); got != stale {
			t.Errorf("after %s: stale is %v", after, got)
		}
	}

	follow()
	set(t, store, node, Fact{Path: "site/b"})
	expect(false, "an entry that it does not ask for")
	set(t, store, node, Fact{Path: "site/a"})
	expect(true, "the node gained the entry")
	expect(false, "saying so once")

	follow()
	set(t, store, node, Fact{Path: "site/a"})
	expect(false, "a renewal")
	backdate(t, store, node, "site/a", 2*time.Hour)
	expect(true, "the entry aged")

	follow()
	set(t, store, node, Fact{Path: "site/a"})
	follow()
	backdate(t, store, node, "site/a", 2*time.Hour)
	expect(true, "a second answer was given between two checks")
}
