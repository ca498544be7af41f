package admit

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/internal/teststack"
	"github.com/usherq/usher/queue"
)

// The dearest cycle: a full cluster, and room to be kept for every shape in sight.
func BenchmarkCycleOnAFullCluster(b *testing.B) {
	for _, nodes := range []int{10, 500} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			s := newScene(slices.Repeat([]int{1000}, nodes)...)
			s.passFor = 0
			for i := range 4 * nodes {
				s.claimed(fmt.Sprint("e", i), s.cluster.Nodes[i%nodes].ID, 250)
			}
			for i := range shapesPerPage {
				s.waiting(fmt.Sprint("r", i), staged(300+i, 100))
			}
			m := (*matcher)(nil).forNodes(s.cluster.Nodes)
			for b.Loop() {
				decide(&s.snapshot, m)
			}
		})
	}
}

// From the room coming free to the next request's admission in Redis.
func BenchmarkReleaseToAdmission(b *testing.B) {
	r := newRig(b, teststack.Redis(b), 1000)
	r.run()
	holder := r.submit("app", "a", 1000, 0)
	var gaps []time.Duration
	for b.Loop() {
		next := r.submit("app", "a", 1000, 0)
		r.await("the holder is claimed", func() bool { r.work(); return r.get(holder).State == queue.Claimed })
		freed := time.Now()
		r.release(holder)
		r.awaitState(next, queue.Starting)
		holder, gaps = next, append(gaps, r.get(next).AdmittedAt.Sub(freed))
	}
	slices.Sort(gaps)
	b.ReportMetric(gaps[len(gaps)/2].Seconds()*1000, "ms-median-gap")
}
