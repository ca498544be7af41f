package admit

import (
	"fmt"
	"slices"
	"testing"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

func TestHoldersAccountForAllThatIsUsed(t *testing.T) {
	r := startRig(t, 10_000)
	r.cluster.Holdings = []jobs.Holding{{JobID: "other", NodeID: "n1", MemoryMB: 450}}
	check(r.PutTeam(r.ctx, "vision", &wire.Team{Members: []string{"o6", "o7"}}))
	r.push("warm", "pool { size = 2 }")
	var largest string
	for i := 1; i <= 7; i++ {
		largest = r.submit("app", fmt.Sprint("o", i), 100*i, 0)
	}
	r.settle()
	check(r.leader.poolKeeper.runOnce(r.ctx))
	r.settle()

	holder := func(name string, environments, memoryMB int) wire.Holder {
		return wire.Holder{Name: name, Environments: environments, Resources: wire.Resources{MemoryMB: memoryMB}}
	}
	c := must(r.Capacity(r.ctx))
	for by, list := range map[string]struct{ got, want []wire.Holder }{
		"owner": {c.Holders.Owners, []wire.Holder{
			holder("o7", 1, 700), holder("o6", 1, 600), holder("o5", 1, 500), holder("o4", 1, 400), holder("o3", 1, 300), holder("", 2, 300),
		}},
		"team": {c.Holders.Teams, []wire.Holder{holder("default", 5, 1500), holder("vision", 2, 1300)}},
		"pool": {c.Holders.Pools, []wire.Holder{holder("warm", 2, 200)}},
	} {
		if !slices.Equal(list.got, list.want) {
			t.Errorf("by %s: got %v, want %v", by, list.got, list.want)
		}
	}
	if c.Used.MemoryMB != 2800+200+450 {
		t.Errorf("%d MB are used", c.Used.MemoryMB)
	}
	if again := must(r.Capacity(r.ctx)); &again.Holders.Owners[0] != &c.Holders.Owners[0] {
		t.Error("the holders were counted again, though nothing had changed")
	}

	must(r.queue.Release(r.ctx, largest, queue.ReleaseOptions{}))
	r.settle()
	if first := must(r.Capacity(r.ctx)).Holders.Owners[0]; first.Name != "o6" {
		t.Errorf("after a release, the largest is %v", first)
	}
}
