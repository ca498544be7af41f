package admit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// trial is one random history of arrivals and releases on real Redis.
type trial struct {
	*rig
	ownerLimit, templateLimit int
	live                      []string
}

func TestRandomTrafficKeepsQuotasOrderAndRoomInUse(t *testing.T) {
	client := teststack.Redis(t)
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			tr := trial{
				rig:        newRig(t, client, pick(random, []int{1000}, []int{1000, 600}, []int{800, 800, 400})...),
				ownerLimit: pick(random, 0, 2, 3), templateLimit: pick(random, 0, 0, 3),
			}
			tr.push("other", "")
			check(tr.queue.Set(tr.ctx, "owner_live", "", strconv.Itoa(tr.ownerLimit)))
			check(tr.queue.Set(tr.ctx, "template_live", "app", strconv.Itoa(tr.templateLimit)))
			check(tr.queue.Set(tr.ctx, "pass_for", "", pick(random, "0s", "1h")))
			for range 50 {
				if random.IntN(5) < 3 || len(tr.live) == 0 {
					tr.submit(pick(random, "app", "other"), pick(random, "a", "b", "c"), pick(random, 100, 300, 700), pick(random, 50, 50, 50, 80))
				} else {
					tr.releaseOne(random)
				}
				tr.settleAndCheck()
			}
			for len(tr.live) > 0 {
				tr.releaseOne(random)
				tr.settleAndCheck()
			}
			if left := tr.waiting(); len(left) > 0 {
				t.Errorf("%d requests still wait on an empty cluster: %s", len(left), left[0].Reason)
			}
		})
	}
}

func (tr *trial) releaseOne(random *rand.Rand) {
	at := random.IntN(len(tr.live))
	tr.release(tr.live[at])
	tr.live = slices.Delete(tr.live, at, at+1)
}

func (tr *trial) waiting() []queue.Request {
	return must(tr.queue.List(tr.ctx, queue.Filter{State: queue.Waiting}, "", 500)).Items
}

func (tr *trial) settleAndCheck() {
	before := tr.waiting()
	admitted := tr.settle()
	tr.live = append(tr.live, admitted...)

	owners, ofApp := map[string]int{}, 0
	for _, e := range must(tr.queue.Environments(tr.ctx)) {
		if owners[e.Owner]++; e.Template == "app" {
			ofApp++
		}
		if tr.ownerLimit > 0 && owners[e.Owner] > tr.ownerLimit || tr.templateLimit > 0 && ofApp > tr.templateLimit {
			tr.t.Fatalf("over a limit: owners %v of %d, template %d of %d", owners, tr.ownerLimit, ofApp, tr.templateLimit)
		}
	}

	waiting := tr.waiting()
	keeping := slices.ContainsFunc(waiting, func(r queue.Request) bool { return strings.Contains(r.Reason, "room is being kept for it") })
	largest := slices.Max(slices.Collect(maps.Values(tr.free())))
	for _, r := range waiting {
		if tr.ownerLimit > 0 && owners[r.Owner] == tr.ownerLimit || r.Template == "app" && tr.templateLimit > 0 && ofApp == tr.templateLimit {
			continue
		}
		if !keeping && memoryOf(r.Inputs) <= largest {
			tr.t.Fatalf("%s waits (%s) beside a free slot of %d MB", r.Inputs, r.Reason, largest)
		}
		behind := before[slices.IndexFunc(before, func(other queue.Request) bool { return other.ID == r.ID }):]
		for _, other := range behind {
			if other.Inputs == r.Inputs && slices.Contains(admitted, other.ID) {
				tr.t.Fatalf("position %d went before position %d, which is of the same size", other.Position, behind[0].Position)
			}
		}
	}
}

// However small requests keep coming, the first in line starts within
// the passing time, plus the longest that an environment stays. Time is
// simulated, so this runs the cycle alone.
func TestFirstInLineStartsWithinTheStatedBound(t *testing.T) {
	const longestStay = 40 * time.Second
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		s := newScene(pick(random, []int{1000}, []int{1000, 1000}, []int{1000, 600, 600})...)
		knowsEnds := random.IntN(2) == 0
		lanes, leaves := map[int][]head{}, map[string]time.Time{}
		first, firstSince, largeServed := "", s.clock, 0
		for order := range int64(600) {
			s.clock = s.clock.Add(time.Second)
			s.environments = slices.DeleteFunc(s.environments, func(e environment) bool { return !leaves[e.id].After(s.clock) })
			s.cluster.Holdings = slices.DeleteFunc(s.cluster.Holdings, func(h jobs.Holding) bool {
				id, _ := jobs.EnvironmentOf(h.JobID)
				return !leaves[id].After(s.clock)
			})
			size := pick(random, 100, 100, 100, 100, 100, 100, 250, 250, 250, 950)
			lanes[size] = append(lanes[size], head{id: fmt.Sprint(order), order: order, since: s.clock})

			for d := s.decideLanes(lanes); d.admit != nil; d = s.decideLanes(lanes) {
				size := d.admit.needs.stages[0].groups[0].MemoryMB
				lanes[size] = lanes[size][1:]
				e := s.claimed(d.admit.request, s.nodeFor(d.admit.needs), size)
				if leaves[e.id] = s.clock.Add(longestStay - time.Duration(random.IntN(30))*time.Second); knowsEnds {
					e.ends = leaves[e.id]
				}
				if size == 950 {
					largeServed++
				}
			}
			if len(s.shapes) == 0 {
				continue
			}
			if now := s.shapes[0].heads[0].id; now != first {
				first, firstSince = now, s.clock
			}
			// Its clock starts at the first pass, which takes a release.
			if waited := s.clock.Sub(firstSince); waited > s.passFor+2*longestStay {
				t.Fatalf("seed %d: request %s has been first for %s: %s", seed, first, waited, s.shapes[0].note.Reason)
			}
		}
		if largeServed == 0 {
			t.Errorf("seed %d: no large request was served", seed)
		}
	}
}

// decideLanes runs a cycle on one lane for each size.
func (s *scene) decideLanes(lanes map[int][]head) decision {
	notes := map[string]note{}
	for _, sh := range s.shapes {
		notes[sh.key] = sh.note
	}
	s.shapes = nil
	for size, lane := range lanes {
		if len(lane) > 0 {
			sh := s.waiting(fmt.Sprint(size), staged(size))
			sh.heads, sh.note = lane[:1], notes[sh.key]
		}
	}
	slices.SortFunc(s.shapes, func(a, b shape) int { return int(a.heads[0].order - b.heads[0].order) })
	return s.decide()
}

// nodeFor places needs as Nomad would, which knows nothing of kept room.
func (s *scene) nodeFor(needs footprint) string {
	r, _ := occupy((*matcher)(nil).forNodes(s.cluster.Nodes), s.cluster.Holdings, nil)
	claims, _ := r.place(building{needs: needs})
	return r.nodes[claims[0].node].ID
}
