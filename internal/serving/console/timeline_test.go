package console

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/usherq/usher/queue"
)

func TestTheTimelineLeavesOutTimeInWhichNothingWasUnderWay(t *testing.T) {
	at := func(second int64, kind, state string) queue.Event {
		return queue.Event{Time: time.Unix(second, 0), Type: kind, EventData: queue.EventData{Stage: "web", StageState: state}}
	}
	got := newTimeline([]queue.Event{
		at(0, queue.Waiting, ""), at(5, queue.Starting, ""),
		at(5, queue.EventStage, "submitted"), at(6, queue.EventStage, "running"), at(9, queue.EventStage, "done"),
		at(9, queue.Claimed, ""), at(1000, queue.EventStage, "degraded"),
	}, time.Unix(1002, 0))
	const s = time.Second
	want := &timeline{Length: 11 * s, Lanes: []*lane{
		{Name: waitingLane, Total: 5 * s, Bars: []bar{{"waiting", 0, 5 * s}}},
		{Name: "web", Total: 6 * s, Bars: []bar{{"placing", 5 * s, s}, {"checking", 6 * s, 3 * s}, {"repairing", 9 * s, 2 * s}}},
	}}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(lane{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
