package admit

import "time"

const (
	// breath is a pause after a burst of cycles. A cycle that deals with many ends at once
	// costs little more than one that deals with one, so a busy leader lets them gather.
	breath = 100 * time.Millisecond
	// The leader is busy once so many bursts have come close together.
	busyAfter = 10
	// mostDoubts bounds how often that number is doubled.
	mostDoubts = 5
)

// streak follows the bursts of cycles that come close together, to tell when a breath pays.
type streak struct {
	// admitted counts the admissions of the present burst.
	admitted int

	bursts   int
	last     time.Time
	breathed bool
	// doubts counts the breaths that have held up a lone request, as they would
	// every request of a client that waits for one before it sends the next.
	doubts int
}

// endBurst returns how long to breathe.
func (s *streak) endBurst(now time.Time, someWait bool) time.Duration {
	switch s.bursts++; {
	case !someWait || now.Sub(s.last) > 2*breath:
		s.bursts, s.doubts = 0, 0
	case s.breathed && s.admitted == 1:
		s.bursts, s.doubts = 0, min(s.doubts+1, mostDoubts)
	case s.breathed && s.admitted > 1:
		s.doubts = 0
	}
	s.admitted, s.last, s.breathed = 0, now, s.bursts >= busyAfter<<s.doubts
	if !s.breathed {
		return 0
	}
	s.last = now.Add(breath)
	return breath
}
