package admit

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// forecast returns each start in minutes from now.
func (s *scene) forecast(ownerLimit int, waiters ...waiter) map[string]int {
	f := forecast{
		policy: s.policy, now: epoch, waiters: waiters,
		ownerLimit: func(string) int { return ownerLimit }, templateLimit: func(string) int { return 0 },
	}
	f.room, f.tenants = occupy((*matcher)(nil).forNodes(s.cluster.Nodes), s.cluster.Holdings, s.environments)
	minutes := map[string]int{}
	for id, at := range f.run() {
		minutes[id] = int(at.Sub(epoch) / time.Minute)
	}
	return minutes
}

func staying(id string, memoryMB, minutes int) waiter {
	return waiter{id: id, owner: "o", shape: id, needs: staged(memoryMB), stay: time.Duration(minutes) * time.Minute}
}

func TestEstimatesFollowLeaseEnds(t *testing.T) {
	scene := func() *scene {
		s := newScene(1000)
		s.claimed("x", "n1", 500).ends = epoch.Add(3 * time.Minute)
		s.claimed("y", "n1", 500).ends = epoch.Add(5 * time.Minute)
		return s
	}
	late := staying("a", 500, 1)
	late.notBefore = epoch.Add(time.Hour)
	for name, tc := range map[string]struct {
		ownerLimit int
		waiters    []waiter
		want       map[string]int
	}{
		"in turn": {0, []waiter{staying("a", 500, 10), staying("b", 500, 10), staying("c", 500, 10)}, map[string]int{"a": 3, "b": 5, "c": 13}},
		"passed once, then room is kept": {
			0, []waiter{staying("a", 1000, 10), staying("b", 500, 10), staying("c", 500, 10)}, map[string]int{"b": 3, "a": 13, "c": 23},
		},
		"behind the owner's limit": {1, []waiter{staying("a", 100, 10), staying("b", 100, 10)}, map[string]int{"a": 3, "b": 13}},
		"not before its time":      {0, []waiter{late, staying("b", 500, 1)}, map[string]int{"a": 60, "b": 3}},
		"none without a basis":     {0, []waiter{staying("a", 1000, 0), staying("b", 1000, 1)}, map[string]int{"a": 5}},
	} {
		if diff := cmp.Diff(tc.want, scene().forecast(tc.ownerLimit, tc.waiters...)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
