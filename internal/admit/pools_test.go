package admit

import (
	"testing"

	"github.com/usherq/usher/queue"
)

func (s *scene) pool(key string, target, held, memoryMB int) {
	s.pools = append(s.pools, pool{key: key, spec: queue.Spec{Template: key}, target: target, held: held, size: size{known: true, needs: staged(memoryMB)}})
}

func wantStocked(t *testing.T, d decision, want string) {
	t.Helper()
	got := ""
	if d.stock != nil {
		got = d.stock.spec.Template
	}
	if got != want {
		t.Errorf("stocked %q, want %q", got, want)
	}
}

func TestPoolFillsOnlyFromRoomThatNoRequestCanUse(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 2, 0, 200)
	s.claimed("a", "n1", 500)
	s.waiting("fits", staged(400))
	wantStocked(t, wantAdmitted(t, s, "fits"), "")

	s.shapes[0].size.needs = staged(900)
	wantStocked(t, s.decide(), "p")
	s.passFor = 0
	wantStocked(t, s.decide(), "")
}

func TestEmptiestPoolFillsFirst(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 2, 0, 100)
	s.pool("q", 2, 0, 100)
	s.member("m", "p", "n1", 100)
	wantStocked(t, s.decide(), "q")
}

func TestPoolGivesAWaitingRequestJustTheRoomItNeeds(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 4, 0, 250)
	for _, name := range []string{"a", "b", "c", "d"} {
		s.member(name, "p", "n1", 250)
	}
	s.waiting("r", staged(400))
	wantEvicted(t, s.decide(), "a", "b")

	s.environments[0].stopping = true
	s.environments[1].stopping = true
	wantEvicted(t, s.decide())

	s.environments, s.cluster.Holdings = s.environments[1:], s.cluster.Holdings[1:]
	wantStocked(t, s.decide(), "")
}

func TestMatchingRequestTakesAWarmMemberOnAFullCluster(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 1, 0, 1000)
	s.member("m", "p", "n1", 1000)
	s.waiting("r", staged(1000)).heads[0].pool = "p"
	if d := wantAdmitted(t, s, "r"); !d.admit.warm {
		t.Error("it was admitted to a new environment")
	}
}

func TestOutdatedAndSurplusMembersAreRemoved(t *testing.T) {
	s := newScene(1000)
	s.pool("new", 1, 0, 100)
	s.member("a", "old", "n1", 100)
	s.member("b", "new", "n1", 100).warm = false
	s.member("c", "new", "n1", 100)
	wantEvicted(t, s.decide(), "a", "b")
	s.pools, s.poolsKnown = nil, false
	wantEvicted(t, s.decide())
}

func TestHeldPoolComesBeforeTheListAndGivesNothingUp(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 2, 2, 400)
	s.member("a", "p", "n1", 400)
	s.waiting("r", staged(300))
	wantStocked(t, wantAdmitted(t, s, ""), "p")

	s.member("b", "p", "n1", 400)
	wantEvicted(t, wantAdmitted(t, s, ""))
}

func TestRoomIsKeptForAHeldPool(t *testing.T) {
	s := newScene(1000)
	s.pool("p", 1, 1, 600)
	s.claimed("a", "n1", 500)
	s.waiting("r", staged(300))
	wantAdmitted(t, s, "")
}

func TestPoolStartsAsManyMembersAtOnceAsFitAndAreFair(t *testing.T) {
	for _, tc := range []struct{ nodeMB, other, want int }{{10_000, 0, mostWarming}, {350, 0, 3}, {10_000, 50, 1}} {
		s := newScene(tc.nodeMB)
		s.pool("p", 50, 0, 100)
		s.pool("q", tc.other, 0, 100)
		if d := s.decide(); d.stock == nil || d.stock.count != tc.want {
			t.Errorf("%+v: stocked %+v", tc, d.stock)
		}
	}
}

func TestNoMemberIsRemovedForARequestThatMayNotStartYet(t *testing.T) {
	s := newScene(1000)
	s.busy = "1 of 1 requests are starting"
	s.pool("p", 1, 0, 1000)
	s.member("m", "p", "n1", 1000)
	s.waiting("r", staged(1000))
	wantEvicted(t, s.decide())
	wantReason(t, s, 0, s.busy)
}
