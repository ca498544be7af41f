package trend

import (
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

func TestThereIsOneSampleForEachIntervalOfTheLastHour(t *testing.T) {
	client, ctx := teststack.Redis(t), t.Context()
	q, err := queue.New(queue.Options{Redis: client, Prefix: "{test}:"})
	if err != nil {
		t.Fatal(err)
	}
	waiting, _, err := q.Submit(ctx, queue.Submission{Owner: "ana", Spec: queue.Spec{Template: "t", Revision: 1, Pins: "t:1", Inputs: "{}", Shape: "shape"}})
	if err != nil {
		t.Fatal(err)
	}
	r, later := New(client, "{test}:", q), waiting.CreatedAt.Add(keep+2*every).Truncate(every)
	for _, now := range []time.Time{waiting.CreatedAt, later.Add(-every), later, later.Add(time.Second)} {
		if err := r.runOnce(ctx, now); err != nil {
			t.Fatal(err)
		}
	}
	samples, err := r.Samples(ctx)
	if err != nil || len(samples) != 2 {
		t.Fatalf("got %v, %v; want two samples", samples, err)
	}
	if last, want := samples[1], int(later.Add(time.Second).Sub(waiting.CreatedAt).Seconds()); last.Depth != 1 || last.WaitSeconds != want {
		t.Errorf("got %+v, want a depth of 1 and a wait of %d s", last, want)
	}
}
