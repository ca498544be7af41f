package cycle

import (
	"fmt"
	"slices"
	"testing"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
)

// The dearest cycle: a full cluster, and room to be kept for every shape in sight.
func BenchmarkCycleOnAFullCluster(b *testing.B) {
	for _, nodes := range []int{10, 500, 5000} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			s := newScene(slices.Repeat([]int{1000}, nodes)...)
			s.PassFor = 0
			for i := range 4 * nodes {
				s.Claimed(fmt.Sprint("e", i), s.Cluster.Nodes[i%nodes].ID, 250)
			}
			for i := range 32 {
				s.waiting(fmt.Sprint("r", i), capacitytest.Staged(300+i, 100))
			}
			s.Occupancy = &s.Model().Occupancy
			for b.Loop() {
				Decide(&s.Snapshot)
			}
		})
	}
}
