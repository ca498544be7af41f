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
	r := New(client, "{test}:", q)
	sample, err := r.Now(ctx)
	if err != nil || sample.Depth != 1 || sample.Request != waiting.ID {
		t.Fatalf("got %+v, %v; want the one request that waits", sample, err)
	}
	later := waiting.CreatedAt.Add(keep + 2*every).Truncate(every)
	for i, now := range []time.Time{waiting.CreatedAt, later.Add(-every), later, later.Add(time.Second)} {
		sample.Time, sample.WaitSeconds = now, i
		if err := r.store(ctx, sample); err != nil {
			t.Fatal(err)
		}
	}
	samples, err := r.Samples(ctx)
	if err != nil || len(samples) != 2 || samples[0].WaitSeconds != 1 || samples[1].WaitSeconds != 3 {
		t.Errorf("got %+v, %v; want the second sample and the last", samples, err)
	}
}
