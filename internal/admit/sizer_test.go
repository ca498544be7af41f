package admit

import (
	"context"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
)

func TestPersonalSizeHoldsForOneSpellOfOneRequest(t *testing.T) {
	first := queue.Head{Request: queue.Request{ID: "a"}, Since: epoch}
	others := map[string]queue.Head{
		"the next request": {Request: queue.Request{ID: "b"}, Since: epoch},
		"a retry":          {Request: first.Request, Since: epoch.Add(time.Second)},
		"a pool":           {},
	}
	for kind, personal := range map[string]size{
		"partial": {known: true, partial: true},
		"refused": {known: true, failure: failure.New(failure.InvalidJob, "no")},
		"outage":  {known: true, outage: "away"},
	} {
		for who, other := range others {
			answer := personal
			s := must(newSizer(func(context.Context, queue.Request) size { return answer }, func() {}))
			s.of(t.Context(), first)
			s.wait()
			answer = size{known: true}
			if got := s.of(t.Context(), other); got.known || !got.awaited {
				t.Errorf("%s: %s is at first given %+v", kind, who, got)
			}
			s.wait()
			if got := s.of(t.Context(), other); !got.known || got.personal() {
				t.Errorf("%s: %s is given %+v", kind, who, got)
			}
			if got := s.of(t.Context(), first); !got.personal() {
				t.Errorf("%s: after %s, the first is given %+v", kind, who, got)
			}
			s.wait()
		}
	}
}
