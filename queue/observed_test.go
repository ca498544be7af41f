package queue

import (
	"testing"
	"time"
)

func TestAFewEndsSetNoMeanLifeWhereIdlenessEndsIt(t *testing.T) {
	for idle, needed := range map[time.Duration]int{0: 1, 30 * time.Minute: 5} {
		t.Run(idle.String(), func(t *testing.T) {
			f := newFixture(t)
			for ends := 1; ends <= needed; ends++ {
				id, lease := f.start(Submission{})
				f.commit(lease, Progress{State: Claimed, Idle: idle})
				f.release(id)
				f.commit(lease, Progress{State: Stopping, Idle: idle})
				f.ok(lease.Finish(f.ctx))
				observed, err := f.Observed(f.ctx)
				f.ok(err)
				if _, known := observed.Hold[spec("small").Template]; known != (ends == needed) {
					t.Errorf("after %d ends the mean lives are %v", ends, observed.Hold)
				}
			}
		})
	}
}
