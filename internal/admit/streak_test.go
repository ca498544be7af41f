package admit

import (
	"testing"
	"time"
)

func TestOnlyALeaderThatGathersRequestsKeepsBreathing(t *testing.T) {
	const bursts = 3000
	for name, c := range map[string]struct {
		apart time.Duration
		alone bool
		// admitted gives the admissions of each burst.
		admitted    func(burst int, afterBreath bool) int
		least, most int
	}{
		"a quiet list":           {apart: time.Second, admitted: func(int, bool) int { return 5 }},
		"nobody is left waiting": {alone: true, admitted: func(int, bool) int { return 5 }},
		"a client that waits for each claim": {
			admitted: func(int, bool) int { return 1 }, most: bursts / 200,
		},
		"news that admits nobody": {
			admitted: func(int, bool) int { return 0 }, least: bursts - busyAfter, most: bursts,
		},
		"many ends, of which now and then only one comes in a breath": {
			admitted: func(burst int, afterBreath bool) int {
				if afterBreath && burst%500 != 0 {
					return 6
				}
				return 1
			},
			least: bursts * 9 / 10, most: bursts,
		},
	} {
		var s streak
		var pause time.Duration
		now, breaths := time.Unix(0, 0), 0
		for burst := range bursts {
			now = now.Add(pause + c.apart + 5*time.Millisecond)
			s.admitted = c.admitted(burst, pause > 0)
			if pause = s.endBurst(now, !c.alone); pause > 0 {
				breaths++
			}
		}
		if breaths < c.least || breaths > c.most {
			t.Errorf("%s: %d breaths in %d bursts, not %d to %d", name, breaths, bursts, c.least, c.most)
		}
	}
}
