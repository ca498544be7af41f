package admit

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/queue"
)

func TestPersonalSizeHoldsForOneSpellOfOneRequest(t *testing.T) {
	first := queue.Head{Request: queue.Request{ID: "a"}, Since: capacitytest.Epoch}
	others := map[string]queue.Head{
		"the next request": {Request: queue.Request{ID: "b"}, Since: capacitytest.Epoch},
		"a retry":          {Request: first.Request, Since: capacitytest.Epoch.Add(time.Second)},
		"a pool":           {},
	}
	for kind, personal := range map[string]cycle.Size{
		"partial": {Known: true, Partial: true},
		"refused": {Known: true, Failure: failure.New(failure.InvalidJob, "no")},
		"outage":  {Known: true, Outage: "away"},
	} {
		for who, other := range others {
			answer := personal
			s := must(newSizer(func(context.Context, queue.Request) cycle.Size { return answer }, func() {}))
			s.sizeOf(t.Context(), first)
			s.awaitWorkers()
			answer = cycle.Size{Known: true}
			if got := s.sizeOf(t.Context(), other); got.Known || !got.Awaited {
				t.Errorf("%s: %s is at first given %+v", kind, who, got)
			}
			s.awaitWorkers()
			if got := s.sizeOf(t.Context(), other); !got.Known || got.IsPersonal() {
				t.Errorf("%s: %s is given %+v", kind, who, got)
			}
			if got := s.sizeOf(t.Context(), first); !got.IsPersonal() {
				t.Errorf("%s: after %s, the first is given %+v", kind, who, got)
			}
			s.awaitWorkers()
		}
	}
}

func TestTheSizerSaysWhenARequestFoundNoSlot(t *testing.T) {
	release := make(chan struct{})
	s := must(newSizer(func(context.Context, queue.Request) cycle.Size { <-release; return cycle.Size{Known: true} }, func() {}))
	defer s.awaitWorkers()
	defer close(release)
	for i := range mostSizingPerTemplate + 1 {
		head := queue.Head{Request: queue.Request{ID: strconv.Itoa(i)}}
		s.sizeOf(t.Context(), head)
		s.sizeOf(t.Context(), head)
		if got, want := s.turnedAway.Load(), i == mostSizingPerTemplate; got != want {
			t.Errorf("with %d asking, turnedAway is %v", i+1, got)
		}
	}
}
