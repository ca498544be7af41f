package jobs

import "testing"

func TestHistoryReachesBackOnlyAsFarAsNoEventWasMissed(t *testing.T) {
	var h history
	for _, step := range []struct {
		what           string
		listed         uint64
		events         []uint64
		wantFrom, want uint64
	}{
		{"a first stream that replays", 50, []uint64{0, 20, 60}, 20, 60},
		{"a stream that overlaps the last", 70, []uint64{55, 80}, 20, 80},
		{"a stream that begins after a gap", 200, []uint64{150, 210}, 150, 210},
		{"a stream that replays nothing", 300, []uint64{0}, 300, 0},
	} {
		h.resume(&listing{jobsIndex: step.listed})
		for _, index := range step.events {
			h.hear(index)
		}
		if h.from != step.wantFrom || h.last != step.want {
			t.Errorf("after %s it spans %d to %d, want %d to %d", step.what, h.from, h.last, step.wantFrom, step.want)
		}
	}
}
