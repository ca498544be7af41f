package admit

import (
	"time"

	"github.com/usherq/usher/queue"
)

// overdue is how soon something is expected that should have happened already.
const overdue = 100 * time.Millisecond

// lease is the terms on which an environment is held. Zero is no limit.
type lease struct{ ttl, idle, max time.Duration }

// holds lists how long after its claim an environment may be released, the
// likeliest first: at the ttl that it asked for, after the template's usual
// time, or when the lease runs out.
func (l lease) holds(usual time.Duration) []time.Duration {
	guesses := []time.Duration{l.ttl}
	if l.ttl == 0 {
		guesses = []time.Duration{usual, l.idle, l.max}
	}
	var holds []time.Duration
	for _, guess := range guesses {
		if l.max > 0 {
			guess = min(guess, l.max)
		}
		if guess > 0 {
			holds = append(holds, guess)
		}
	}
	return holds
}

// expectedStay is how long a request will have its room once it is admitted, or
// zero if there is no basis for saying.
func expectedStay(template string, l lease, observed queue.Observed) time.Duration {
	holds := l.holds(observed.Hold[template])
	if len(holds) == 0 {
		return 0
	}
	return observed.Start[template] + holds[0] + observed.Stop[template]
}

// expectedEnd is when an environment's room will be free, or zero if there is
// no basis for saying.
func expectedEnd(e queue.Environment, observed queue.Observed, now time.Time) time.Time {
	stop, soon := observed.Stop[e.Template], now.Add(overdue)
	switch {
	case e.State == queue.Stopping:
		return later(e.StoppedAt.Add(stop), soon)
	case e.Request == "" || e.State == queue.Pending:
		return time.Time{}
	}
	claimed := e.ClaimedAt
	if start, seen := observed.Start[e.Template]; e.State != queue.Claimed {
		claimed = e.AdmittedAt // a batch request is never claimed; its run is its hold
		if seen {
			claimed = later(e.AdmittedAt.Add(start), now)
		}
	}
	for _, hold := range (lease{e.TTL, e.Idle, e.Max}).holds(observed.Hold[e.Template]) {
		if released := claimed.Add(hold); released.After(now) {
			return released.Add(stop)
		}
	}
	if e.State == queue.Claimed && !e.ExpiresAt.IsZero() {
		return later(e.ExpiresAt.Add(stop), soon)
	}
	if usual := observed.Hold[e.Template]; usual > 0 {
		// It has outstayed the mean, and is taken to go on by half of that again.
		return now.Add(usual/2 + stop)
	}
	return time.Time{}
}
