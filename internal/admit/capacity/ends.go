package capacity

import (
	"time"

	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/queue"
)

// Overdue is how soon something is expected that should have happened already.
const Overdue = 100 * time.Millisecond

// longOverdue is how much later than twice its usual time something may be, and still be expected.
const longOverdue = 5 * time.Second

// Lease is the terms on which an environment is held. Zero is no limit.
type Lease struct{ TTL, Idle, Max time.Duration }

// longestUse is how many times its idle limit an environment is likely to be kept in use, at most.
const longestUse = 24

// isLikely is false for a time so long that idleness will have ended the stay well before.
func (l Lease) isLikely(hold time.Duration) bool { return l.Idle == 0 || hold <= longestUse*l.Idle }

// holds lists how long after its claim an environment may be released, the
// likeliest first: at the ttl that it asked for, after the template's usual
// time, or when the lease runs out.
func (l Lease) holds(usual time.Duration) []time.Duration {
	guesses := []time.Duration{l.TTL}
	if l.TTL == 0 || !l.isLikely(l.TTL) {
		guesses = []time.Duration{usual, l.Idle}
		if l.isLikely(l.Max) {
			guesses = append(guesses, l.Max)
		}
	}
	var holds []time.Duration
	for _, guess := range guesses {
		if l.Max > 0 {
			guess = min(guess, l.Max)
		}
		if guess > 0 {
			holds = append(holds, guess)
		}
	}
	return holds
}

// ExpectedStay is how long a request will have its room once it is admitted, or
// zero if there is no basis for saying.
func ExpectedStay(template string, l Lease, observed queue.Observed) time.Duration {
	holds := l.holds(observed.Hold[template])
	if len(holds) == 0 {
		return 0
	}
	return observed.Start[template] + holds[0] + observed.Stop[template]
}

// Timing is what says when an environment should end.
type Timing struct {
	State                     string
	Claimed, Expires, Stopped time.Time
	// For a batch, Claimed is when it began to run, and the Max of the Lease is its time limit.
	Lease Lease
	Batch bool
}

// Foresee works out when the environment should be ready, and when it should end.
func (e *Environment) Foresee(observed queue.Observed, now time.Time) {
	e.Ready, e.Ends = time.Time{}, e.expectedEnd(observed, now)
	if e.DisplacedFor != "" && !e.Stopping {
		if gone := duration.Later(e.DisplacedAt.Add(observed.Stop[e.Template]), now.Add(Overdue)); e.Ends.IsZero() || gone.Before(e.Ends) {
			e.Ends = gone
		}
	}
	if start := observed.Start[e.Template]; e.Starting && !hasOutstayed(e.Admitted, max(start, time.Minute), now) {
		e.Ready = duration.Later(e.Admitted.Add(start), now.Add(Overdue))
	}
}

// hasOutstayed reports whether something has gone on for so much longer than usual that the past says nothing of it.
func hasOutstayed(since time.Time, usual time.Duration, now time.Time) bool {
	return now.Sub(since) > 2*usual+longOverdue
}

// expectedEnd is when the environment's room will be free, or zero if there is
// no basis for saying.
func (e *Environment) expectedEnd(observed queue.Observed, now time.Time) time.Time {
	t, stop, soon := &e.Timing, observed.Stop[e.Template], now.Add(Overdue)
	switch {
	case e.Stopping && e.Request != "" && hasOutstayed(t.Stopped, max(stop, longOverdue), now):
		return time.Time{}
	case e.Stopping:
		return duration.Later(t.Stopped.Add(stop), soon)
	case e.Request == "" || t.State == queue.Pending:
		return time.Time{}
	}
	claimed := t.Claimed
	if start, seen := observed.Start[e.Template]; !e.Claimed && (!t.Batch || claimed.IsZero()) {
		claimed = e.Admitted
		if seen {
			claimed = duration.Later(e.Admitted.Add(start), now)
		}
	}
	usual := observed.Hold[e.Template]
	for _, hold := range t.Lease.holds(usual) {
		if released := claimed.Add(hold); released.After(now) {
			return released.Add(stop)
		}
	}
	if e.Claimed && !t.Expires.IsZero() && t.Lease.isLikely(t.Expires.Sub(now)) {
		return duration.Later(t.Expires.Add(stop), soon)
	}
	if t.Batch && t.Lease.Max > 0 && !hasOutstayed(claimed, t.Lease.Max, now) {
		return soon.Add(stop)
	}
	if usual > 0 && !hasOutstayed(claimed, usual, now) {
		// It has outstayed the mean, and is taken to go on by half of that again.
		return now.Add(usual/2 + stop)
	}
	return time.Time{}
}
