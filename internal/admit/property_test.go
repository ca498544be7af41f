package admit

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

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
				rig:        newRig(t, client, capacitytest.Pick(random, []int{1000}, []int{1000, 600}, []int{800, 800, 400})...),
				ownerLimit: capacitytest.Pick(random, 0, 2, 3), templateLimit: capacitytest.Pick(random, 0, 0, 3),
			}
			tr.push("other", "")
			check(tr.queue.Set(tr.ctx, "owner_live", "", strconv.Itoa(tr.ownerLimit)))
			check(tr.queue.Set(tr.ctx, "template_live", "app", strconv.Itoa(tr.templateLimit)))
			check(tr.queue.Set(tr.ctx, "pass_for", "", capacitytest.Pick(random, "0s", "1h")))
			for range 50 {
				if random.IntN(5) < 3 || len(tr.live) == 0 {
					tr.submit(capacitytest.Pick(random, "app", "other"), capacitytest.Pick(random, "a", "b", "c"), capacitytest.Pick(random, 100, 300, 700), capacitytest.Pick(random, 50, 50, 50, 80))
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
		owners[e.Owner]++
		if e.Template == "app" {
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
