//go:build bench

package cycle

import (
	"maps"
	"testing"
	"time"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/admit/quota/quotatest"
)

// The times here are the simulation's, in which a request starts and stops at once.
func BenchmarkKueueSimulated(b *testing.B) {
	groups, teams := quotatest.Teams()
	maps.Copy(teams, groups)
	w := newTown(b, teams, quotatest.Units*quotatest.UnitMB)
	for _, a := range quotatest.Arrivals() {
		w.submit(a.At, errand{team: a.Team, memory: a.Units * quotatest.UnitMB, priority: a.Priority, run: a.Run, preemptible: true, grace: time.Second})
	}
	w.runFor(time.Hour)

	took, used, waits := w.lastEnded.Sub(capacitytest.Epoch).Seconds(), -w.wasted, map[int]time.Duration{}
	for _, amount := range w.used {
		used += amount
	}
	for _, e := range w.all {
		if waits[e.priority] += e.waited(); !e.done {
			b.Fatalf("%s never ends", e.id)
		}
	}
	usage := 100 * used / (took * quotatest.Units * quotatest.UnitMB)
	b.ReportMetric(took, "s")
	b.ReportMetric(usage, "%used")
	for _, class := range quotatest.Classes {
		b.ReportMetric(waits[class.Priority].Seconds()/float64(class.Count*30), "s-"+class.Name+"-waits")
	}
	b.Logf("%d were warned of preemption, and %.0f unit-seconds were cut short", w.victims, w.wasted/quotatest.UnitMB)
	if took > 80 || usage < 90 {
		b.Errorf("it took %.1f s with %.1f%% usage; the targets are at most 80 s and at least 90%%", took, usage)
	}
}
