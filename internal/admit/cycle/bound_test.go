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
)

// However small requests keep coming, the first in line starts within
// the passing time, plus the longest that an environment stays. Time is
// simulated, so this runs the cycle alone.
func TestFirstInLineStartsWithinTheStatedBound(t *testing.T) {
	const longestStay = 40 * time.Second
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := newScene(capacitytest.Pick(random, []int{1000}, []int{1000, 1000}, []int{1000, 600, 600})...)
		knowsEnds := random.IntN(2) == 0
		lanes, leaves := map[int][]Head{}, map[string]time.Time{}
		first, firstSince, largeServed := "", s.Clock, 0
		for order := range int64(600) {
			s.Clock = s.Clock.Add(time.Second)
			s.Environments = slices.DeleteFunc(s.Environments, func(e capacity.Environment) bool { return !leaves[e.ID].After(s.Clock) })
			s.Cluster.Holdings = slices.DeleteFunc(s.Cluster.Holdings, func(h jobs.Holding) bool {
				id, _ := jobs.EnvironmentOf(h.JobID)
				return !leaves[id].After(s.Clock)
			})
			size := capacitytest.Pick(random, 100, 100, 100, 100, 100, 100, 250, 250, 250, 950)
			lanes[size] = append(lanes[size], Head{ID: fmt.Sprint(order), Order: order, Since: s.Clock})

			for d := s.decideLanes(lanes); len(d.Admissions) > 0; d = s.decideLanes(lanes) {
				size := d.Admissions[0].Needs.Stages[0].Groups[0].MemoryMB
				lanes[size] = lanes[size][1:]
				e := s.Claimed(d.Admissions[0].Request, s.nodeFor(d.Admissions[0].Needs), size)
				leaves[e.ID] = s.Clock.Add(longestStay - time.Duration(random.IntN(30))*time.Second)
				if knowsEnds {
					e.Ends = leaves[e.ID]
				}
				if size == 950 {
					largeServed++
				}
			}
			if len(s.Shapes) == 0 {
				continue
			}
			if now := s.Shapes[0].Heads[0].ID; now != first {
				first, firstSince = now, s.Clock
			}
			// Its clock starts at the first pass, which takes a release.
			if waited := s.Clock.Sub(firstSince); waited > s.PassFor+2*longestStay {
				t.Fatalf("seed %d: request %s has been first for %s: %s", seed, first, waited, s.Shapes[0].Note.Reason)
			}
		}
		if largeServed == 0 {
			t.Errorf("seed %d: no large request was served", seed)
		}
	}
}

// decideLanes runs a cycle on one lane for each size.
func (s *scene) decideLanes(lanes map[int][]Head) Decision {
	notes := map[string]Note{}
	for _, sh := range s.Shapes {
		notes[sh.Key] = sh.Note
	}
	s.Shapes = nil
	for size, lane := range lanes {
		if len(lane) > 0 {
			sh := s.waiting(fmt.Sprint(size), capacitytest.Staged(size))
			sh.Heads, sh.Note = lane[:1], notes[sh.Key]
		}
	}
	slices.SortFunc(s.Shapes, func(a, b Shape) int { return int(a.Heads[0].Order - b.Heads[0].Order) })
	return s.decide()
}

// nodeFor places needs as Nomad would, which knows nothing of kept room.
func (s *scene) nodeFor(needs capacity.Footprint) string {
	r := s.Model().Room
	portions, _ := r.Place(capacity.Candidate{Needs: needs})
	return r.Nodes[portions[0].Node].ID
}
