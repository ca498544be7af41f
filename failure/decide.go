package failure

import (
	"fmt"
	"time"
)

const (
	defaultAttempts = 3
	firstBackoff    = time.Second
	longestBackoff  = time.Minute
)

// Rule is a template's on_failure block. A zero field keeps the default.
type Rule struct {
	Class Class `json:"class,omitempty"`
	// Attempts is how many times a request may start over for this reason.
	Attempts int `json:"attempts,omitempty"`
}

// Verdict is a failure with its final class.
type Verdict struct {
	Failure
	// Backoff is how long a request that starts over waits first.
	Backoff time.Duration
}

// Decide applies a template's rules, keyed by reason, and the budget to a
// failure. Spent is how many times the request has already started over.
func Decide(f Failure, rules map[string]Rule, spent int) Verdict {
	rule := rules[f.Reason]
	if rule.Class != "" {
		f.Class = rule.Class
	}
	if !f.Class.Valid() {
		f.Class = Permanent
	}
	if f.Class == Permanent || f.Class == Pending {
		return Verdict{Failure: f}
	}
	if rule.Attempts == 0 {
		rule.Attempts = defaultAttempts
	}
	if spent >= rule.Attempts {
		f.Detail = fmt.Sprintf("gave up after %d starts; the last ended with %s: %s", spent+1, f.Reason, f.Detail)
		f.Class, f.Reason = Permanent, BudgetSpent
		return Verdict{Failure: f}
	}
	return Verdict{Failure: f, Backoff: Backoff(spent)}
}

// Backoff is the pause after the given number of earlier attempts: a second,
// doubling up to a minute.
func Backoff(spent int) time.Duration {
	return min(firstBackoff<<min(max(spent, 0), 16), longestBackoff)
}
