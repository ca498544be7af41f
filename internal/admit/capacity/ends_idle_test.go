package capacity

import (
	"testing"
	"time"

	"github.com/usherq/usher/queue"
)

func TestALeaseOfDaysIsNoEstimateForWhatEndsWhenIdle(t *testing.T) {
	now, lease := time.Now(), Lease{TTL: 6 * 24 * time.Hour, Idle: 20 * time.Minute}
	for age, want := range map[time.Duration]time.Time{time.Minute: now.Add(19 * time.Minute), time.Hour: {}} {
		e := &Environment{Request: "lab", Claimed: true}
		e.Timing = Timing{State: queue.Claimed, Claimed: now.Add(-age), Expires: now.Add(lease.TTL - age), Lease: lease}
		if got := e.expectedEnd(queue.Observed{}, now); !got.Equal(want) {
			t.Errorf("%s after its claim it is expected to end at %s, want %s", age, got, want)
		}
	}
}
