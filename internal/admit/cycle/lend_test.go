package cycle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/templates"
)

// waitingBatch adds a request of one batch stage, with a time limit unless that is zero.
func (s *scene) waitingBatch(name string, memoryMB int, limit time.Duration) *Shape {
	sh := s.waiting(name, capacitytest.Staged(memoryMB))
	sh.Size.Needs.Stages[0].Groups[0].Batch = true
	sh.Size.Template, sh.Heads[0].TimeLimit = &templates.Template{Stages: []*templates.Stage{{Name: "s1"}}}, limit
	return sh
}

func TestKeptRoomIsLentOnlyToWhatMustEndInTime(t *testing.T) {
	for name, c := range map[string]struct {
		vary func(*scene, *Shape)
		lent bool
	}{
		"its own limit":               {func(*scene, *Shape) {}, true},
		"its template's limit":        {func(_ *scene, b *Shape) { b.Heads[0].TimeLimit, b.Size.Template.Lease.TimeLimit = 0, time.Minute }, true},
		"no limit":                    {func(_ *scene, b *Shape) { b.Heads[0].TimeLimit = 0 }, false},
		"no time to start and stop":   {func(_ *scene, b *Shape) { b.Heads[0].TimeLimit = 10 * time.Minute }, false},
		"slow to start":               {func(s *scene, _ *Shape) { s.Observed.Start = map[string]time.Duration{"": 6 * time.Minute} }, false},
		"many retries":                {func(_ *scene, b *Shape) { b.Size.Template.Stages[0].Retries = 40 }, false},
		"a service":                   {func(_ *scene, b *Shape) { b.Size.Needs = capacitytest.Staged(300) }, false},
		"a stage that may wait":       {func(_ *scene, b *Shape) { b.Size.Template.Stages = []*templates.Stage{{Name: "s1"}, {Name: "gate"}} }, false},
		"no telling when it's needed": {func(s *scene, _ *Shape) { s.Environments[0].Ends = time.Time{} }, false},
		"a strict order":              {func(s *scene, _ *Shape) { s.Strict = true }, false},
	} {
		s := newScene(1000)
		s.PassFor, s.Now = 0, s.Clock
		s.Claimed("holder", "n1", 600).Ends = s.Now.Add(10 * time.Minute)
		s.waiting("large", capacitytest.Staged(900))
		c.vary(s, s.waitingBatch("short", 300, 5*time.Minute))
		s.waiting("endless", capacitytest.Staged(150))
		d := s.decide()
		if want := map[bool]string{true: "short"}[c.lent]; d.admitted() != want || len(d.kept) != 1 {
			t.Errorf("%s: admitted %q and kept %v, want %q", name, d.admitted(), d.kept, want)
		}
	}
}

// The request for which room is kept starts at the very moment that it would with nobody
// behind it, though every borrower stays as long as it may, on whatever node Nomad likes.
func TestLendingNeverDelaysTheRequestThatRoomIsKeptFor(t *testing.T) {
	lent := 0
	for seed := range uint64(100) {
		alone, _ := awaitLarge(seed, false)
		followed, borrowers := awaitLarge(seed, true)
		if lent += borrowers; followed != alone {
			t.Errorf("seed %d: it starts after %s, and with nobody behind it after %s", seed, followed, alone)
		}
	}
	if lent < 100 {
		t.Errorf("room was lent only %d times", lent)
	}
}

// awaitLarge returns how long the first request waits on a busy cluster, and how often its room was lent.
func awaitLarge(seed uint64, followed bool) (waited time.Duration, borrowers int) {
	const step = 5 * time.Second
	random := rand.New(rand.NewPCG(seed, 2))
	s := newScene(capacitytest.Pick(random, []int{1000}, []int{1000, 1000}, []int{1000, 1000, 600})...)
	s.PassFor, s.Now = 0, s.Clock
	for _, node := range s.Cluster.Nodes {
		for i := range 1 + random.IntN(2) {
			s.Claimed(fmt.Sprint(node.ID, "h", i), node.ID, capacitytest.Pick(random, 200, 300)).Ends = s.Now.Add(time.Duration(1+random.IntN(40)) * step)
		}
	}
	s.waiting("large", capacitytest.Staged(900))
	for order := int64(1); ; order, waited, s.Now = order+1, waited+step, s.Now.Add(step) {
		s.endEnvironments()
		if followed {
			sh := s.waitingBatch(fmt.Sprint("r", order), capacitytest.Pick(random, 100, 200, 400, 800), time.Duration(random.IntN(16))*step)
			sh.Heads[0].Order = order
		}
		d := s.decide()
		for _, a := range d.Admissions {
			if a.Request == "large" {
				return waited, borrowers
			}
			at := slices.IndexFunc(s.Shapes, func(sh Shape) bool { return sh.ID == a.Request })
			node, limit := s.Room.Nodes[a.Portions[0].Node].ID, s.Shapes[at].Heads[0].TimeLimit
			var ends time.Time
			if limit > 0 {
				ends = s.Now.Add(limit + lendingMargin)
			}
			if limit > 0 && len(a.Needs.Avoid) == 0 && len(d.Admissions) == 1 && len(s.Cluster.Nodes) > 1 {
				node = s.nodeFor(a.Needs)
			}
			if size := a.Needs.Stages[0].Groups[0].MemoryMB; size > 100 && node == s.Room.Nodes[d.kept[0].Node].ID {
				borrowers++
			}
			s.Claimed(a.Request, node, a.Needs.Stages[0].Groups[0].MemoryMB).Ends = ends
			s.Shapes = slices.Delete(s.Shapes, at, at+1)
		}
		if waited > time.Hour {
			return waited, borrowers
		}
	}
}

func (s *scene) endEnvironments() {
	s.Environments = slices.DeleteFunc(s.Environments, func(e capacity.Environment) bool {
		over := !e.Ends.IsZero() && !e.Ends.After(s.Now)
		if over {
			s.Cluster.Holdings = slices.DeleteFunc(s.Cluster.Holdings, func(h jobs.Holding) bool { return h.JobID == capacitytest.JobOf(e.ID) })
		}
		return over
	})
}
