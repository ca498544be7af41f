package cycle

import (
	"testing"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/queue"
)

func (s *scene) pool(key string, target, held, memoryMB int) {
	s.Pools = append(s.Pools, Pool{Key: key, Spec: queue.Spec{Template: key}, Target: target, Held: held, Size: Size{Known: true, Needs: capacitytest.Staged(memoryMB)}})
}

func wantStocked(t *testing.T, d Decision, want string) {
	t.Helper()
	got := ""
	if d.Stock != nil {
		got = d.Stock.Spec.Template
	}
	if got != want {
		t.Errorf("stocked %q, want %q", got, want)
	}
}

func TestPoolFillsOnlyFromRoomThatNoRequestCanUse(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 2, 0, 200)
	s.Claimed("a", "n1", 500)
	s.waiting("fits", capacitytest.Staged(400))
	wantStocked(t, wantAdmitted(t, s, "fits"), "")

	s.Shapes[0].Size.Needs = capacitytest.Staged(900)
	wantStocked(t, s.decide(), "p")
	s.PassFor = 0
	wantStocked(t, s.decide(), "")
}

func TestEmptiestPoolFillsFirst(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 2, 0, 100)
	s.pool("q", 2, 0, 100)
	s.Member("m", "p", "n1", 100)
	wantStocked(t, s.decide(), "q")
}

func TestPoolGivesAWaitingRequestJustTheRoomItNeeds(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 4, 0, 250)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.Member(name, "p", "n1", 250)
	}
	s.waiting("r", capacitytest.Staged(400))
	wantEvicted(t, s.decide(), "a", "b")

	s.Environments[0].Stopping = true
	s.Environments[1].Stopping = true
	wantEvicted(t, s.decide())

	s.Environments, s.Cluster.Holdings = s.Environments[1:], s.Cluster.Holdings[1:]
	wantStocked(t, s.decide(), "")
}

func TestMatchingRequestTakesAWarmMemberOnAFullCluster(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 1, 0, 1000)
	s.Member("m", "p", "n1", 1000)
	s.waiting("r", capacitytest.Staged(1000)).Heads[0].Pool = "p"
	if d := wantAdmitted(t, s, "r"); !d.Admissions[0].Warm {
		t.Error("it was admitted to a new environment")
	}
}

func TestOutdatedAndSurplusMembersAreRemoved(t *testing.T) {
	s := newScene(1000)
	s.pool("new", 1, 0, 100)
	s.Member("a", "old", "n1", 100)
	s.Member("b", "new", "n1", 100).Warm = false
	s.Member("c", "new", "n1", 100)
	wantEvicted(t, s.decide(), "a", "b")
	s.Pools, s.PoolsKnown = nil, false
	wantEvicted(t, s.decide())
}

func TestHeldPoolComesBeforeTheListAndGivesNothingUp(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 2, 2, 400)
	s.Member("a", "p", "n1", 400)
	s.waiting("r", capacitytest.Staged(300))
	wantStocked(t, wantAdmitted(t, s, ""), "p")

	s.Member("b", "p", "n1", 400)
	wantEvicted(t, wantAdmitted(t, s, ""))
}

func TestRoomIsKeptForAHeldPool(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 1, 1, 600)
	s.Claimed("a", "n1", 500)
	s.waiting("r", capacitytest.Staged(300))
	wantAdmitted(t, s, "")
}

func TestPoolStartsAsManyMembersAtOnceAsFitAndAreFair(t *testing.T) {
	for _, tc := range []struct{ nodeMB, other, want int }{{10_000, 0, mostWarming}, {350, 0, 3}, {10_000, 50, 1}} {
		s := newScene(tc.nodeMB)
		s.pool("p", 50, 0, 100)
		s.pool("q", tc.other, 0, 100)
		if d := s.decide(); d.Stock == nil || d.Stock.Count != tc.want {
			t.Errorf("%+v: stocked %+v", tc, d.Stock)
		}
	}
}

func TestNoMemberIsRemovedForARequestThatMayNotStartYet(t *testing.T) {
	s := newScene(1000)
	s.Starting, s.Limits = 1, capacitytest.FixedLimits{"max_starting": 1}
	s.pool("p", 1, 0, 1000)
	s.Member("m", "p", "n1", 1000)
	s.waiting("r", capacitytest.Staged(1000))
	wantEvicted(t, s.decide())
	wantReason(t, s, 0, "1 of 1 requests are starting")
}
