package capacity_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/jobs"
)

// describe gives what a room has free of some resources on each node.
func describe(m *capacity.Model, r *capacity.Room) map[string][3]int {
	free := map[string][3]int{}
	for id, at := range m.Index {
		n := &r.Nodes[at]
		free[id] = [3]int{n.Free(capacity.Memory), n.Free(capacity.Allocations), n.Free(capacity.Port(80))}
	}
	return free
}

func describeHeld(m *capacity.Model) map[string][3]int {
	held := m.Room.Clone()
	for _, t := range m.Tenants {
		held.GiveBack(t.Promised()...)
	}
	return describe(m, held)
}

func TestAModelThatFollowsChangesEqualsOneMadeAfresh(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 2))
		name := func(prefix string, n int) string { return fmt.Sprint(prefix, random.IntN(n)) }
		m, nodes, holdings, environments := capacity.NewModel(), map[string]*api.Node{}, map[string]jobs.Holding{}, map[string]capacity.Environment{}
		for step := range 200 {
			var update capacity.ClusterUpdate
			switch node, allocation, e := name("n", 6), name("a", 12), random.IntN(5); random.IntN(9) {
			case 0, 1:
				nodes[node] = capacitytest.TestNode(node, capacitytest.Pick(random, 500, 1000))
			case 2:
				delete(nodes, node)
			case 3, 4:
				h := jobs.Holding{AllocID: allocation, NodeID: node, JobID: capacitytest.JobOf(name("e", 7)), Group: "s1", MemoryMB: capacitytest.Pick(random, 100, 300)}
				h.Ports = capacitytest.Pick(random, nil, []int{80})
				holdings[allocation], update.Holdings = h, []jobs.Holding{h}
			case 5:
				delete(holdings, allocation)
				update.Ended = []string{allocation}
			case 6, 7:
				id := fmt.Sprint("e", e)
				environments[id] = capacity.Environment{
					ID: id, Request: id, Owner: name("o", 2), Admitted: capacitytest.Epoch.Add(time.Duration(random.IntN(3))),
					Needs: capacitytest.Staged(capacitytest.Pick(random, 100, 300), 400), Building: random.IntN(3) > 0,
				}
				m.PutEnvironment(environments[id])
			default:
				delete(environments, fmt.Sprint("e", e))
				m.DropEnvironment(fmt.Sprint("e", e))
			}
			update.Nodes = slices.SortedFunc(maps.Values(nodes), func(a, b *api.Node) int { return strings.Compare(a.ID, b.ID) })
			if m.UpdateCluster(update); random.IntN(3) == 0 {
				continue
			}
			m.Settle()

			fresh := capacity.NewModel()
			fresh.UpdateCluster(capacity.ClusterUpdate{Nodes: update.Nodes, Holdings: slices.Collect(maps.Values(holdings)), Whole: true})
			for _, e := range environments {
				fresh.PutEnvironment(e)
			}
			fresh.Settle()
			want := []any{describeHeld(fresh), describe(fresh, fresh.Foreign), describe(fresh, fresh.Empty), fresh.Owners}
			if diff := cmp.Diff(want, []any{describeHeld(m), describe(m, m.Foreign), describe(m, m.Empty), m.Owners}); diff != "" {
				t.Fatalf("seed %d, step %d:\n%s", seed, step, diff)
			}
			for _, tenant := range m.Tenants {
				if slices.ContainsFunc(tenant.Promised(), m.Room.IsOverdrawn) || tenant.Building && tenant.Lacks == nil && len(tenant.Portions) < 2 {
					t.Fatalf("seed %d, step %d: %s is promised %v, and holds %v", seed, step, tenant.ID, tenant.Promised(), tenant.Held)
				}
			}
		}
	}
}
