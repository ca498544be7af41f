package forecast

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

type outlook struct {
	capacitytest.Site
	maxStarting int
}

func newOutlook() *outlook {
	return &outlook{Site: capacitytest.Site{Cluster: jobs.Cluster{Nodes: capacitytest.TestNodes(1000)}}}
}

// forecast returns each start in minutes from now.
func (s *outlook) forecast(ownerLimit int, waiters ...Waiter) map[string]int {
	rules := cycle.Policy{PassFor: time.Minute, Limits: capacitytest.FixedLimits{"owner_live": ownerLimit, "max_starting": s.maxStarting}}
	for i := range waiters {
		waiters[i].Order = int64(i)
	}
	f := Forecast{Snapshot: cycle.Snapshot{Clock: capacitytest.Epoch, Now: capacitytest.Epoch, Policy: rules, Occupancy: &s.Model().Occupancy}, Waiters: waiters, Notes: map[string]cycle.Note{}}
	minutes := map[string]int{}
	for id, at := range f.Run() {
		minutes[id] = int(at.Sub(capacitytest.Epoch) / time.Minute)
	}
	return minutes
}

func staying(id string, memoryMB, minutes int) Waiter {
	return Waiter{Head: cycle.Head{ID: id, Owner: "o"}, Shape: id, Needs: capacitytest.Staged(memoryMB), Stay: time.Duration(minutes) * time.Minute}
}

func TestEstimatesFollowLeaseEnds(t *testing.T) {
	full := func() *outlook {
		s := newOutlook()
		s.Claimed("x", "n1", 500).Ends = capacitytest.Epoch.Add(3 * time.Minute)
		s.Claimed("y", "n1", 500).Ends = capacitytest.Epoch.Add(5 * time.Minute)
		return s
	}
	late := staying("a", 500, 1)
	late.NotBefore = capacitytest.Epoch.Add(time.Hour)
	for name, tc := range map[string]struct {
		ownerLimit int
		waiters    []Waiter
		want       map[string]int
	}{
		"in turn": {0, []Waiter{staying("a", 500, 10), staying("b", 500, 10), staying("c", 500, 10)}, map[string]int{"a": 3, "b": 5, "c": 13}},
		"passed once, then room is kept": {
			0, []Waiter{staying("a", 1000, 10), staying("b", 500, 10), staying("c", 500, 10)}, map[string]int{"b": 3, "a": 13, "c": 23},
		},
		"behind the owner's limit": {1, []Waiter{staying("a", 100, 10), staying("b", 100, 10)}, map[string]int{"a": 3, "b": 13}},
		"not before its time":      {0, []Waiter{late, staying("b", 500, 1)}, map[string]int{"a": 60, "b": 3}},
		"none without a basis":     {0, []Waiter{staying("a", 1000, 0), staying("b", 1000, 1)}, map[string]int{"a": 5}},
	} {
		if diff := cmp.Diff(tc.want, full().forecast(tc.ownerLimit, tc.waiters...)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestNothingIsExpectedOfWhatHasLongOutstayedItsLike(t *testing.T) {
	observed := queue.Observed{Hold: map[string]time.Duration{"t": time.Second}}
	batch := capacity.Environment{Request: "r", Template: "t", Admitted: capacitytest.Epoch, Timing: capacity.Timing{State: queue.Starting, Batch: true}}
	for running, expected := range map[time.Duration]bool{0: true, 2 * time.Second: true, 10 * time.Second: false} {
		if batch.Foresee(observed, capacitytest.Epoch.Add(running)); batch.Ends.IsZero() == expected || !batch.Ready.IsZero() {
			t.Errorf("after %s it is to be ready at %s, and to end at %s", running, batch.Ready, batch.Ends)
		}
	}
}

func TestABatchIsExpectedToEndAfterItsUsualTimeOrElseAtItsLimit(t *testing.T) {
	ran := capacitytest.Epoch.Add(time.Minute)
	batch := capacity.Environment{Request: "r", Template: "t", Admitted: capacitytest.Epoch, Timing: capacity.Timing{
		State: queue.Starting, Batch: true, Claimed: ran, Lease: capacity.Lease{Max: time.Hour},
	}}
	for _, c := range []struct{ usual, running, want time.Duration }{
		{0, 0, time.Hour}, {time.Minute, 0, time.Minute}, {time.Minute, 10 * time.Minute, time.Hour},
		{2 * time.Hour, 0, time.Hour}, {2 * time.Hour, time.Hour, time.Hour + capacity.Overdue},
	} {
		if batch.Foresee(queue.Observed{Hold: map[string]time.Duration{"t": c.usual}}, ran.Add(c.running)); batch.Ends.Sub(ran) != c.want {
			t.Errorf("%+v: it is to end after %s", c, batch.Ends.Sub(ran))
		}
	}
}

func TestNoEstimateBehindARequestThatHoldsTheLastPlaceToStart(t *testing.T) {
	s := newOutlook()
	s.maxStarting = 1
	s.Building("batch", capacitytest.Staged(100), "n1").Starting = true
	if got := s.forecast(0, staying("a", 100, 1)); len(got) > 0 {
		t.Errorf("the estimates are %v", got)
	}
	s.Environments[0].Ends = capacitytest.Epoch.Add(5 * time.Minute)
	if got := s.forecast(0, staying("a", 100, 1)); got["a"] != 5 {
		t.Errorf("with an end in five minutes, the estimates are %v", got)
	}
}
