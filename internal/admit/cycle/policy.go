package cycle

import (
	"fmt"
	"time"

	"github.com/usherq/usher/queue"
)

// Policy is the operator's settings for admission.
type Policy struct {
	// Strict lets no request pass one that waits for room.
	Strict bool
	// PassFor is how long a request may be passed before room is kept for it.
	PassFor time.Duration
	// GiveUpAfter is how long a request waits that no node could ever hold.
	GiveUpAfter time.Duration
	Limits      limits
}

// limits is the part of queue.Settings that holds the pauses and the limits.
type limits interface {
	Int(name, subject string) int
	On(name, subject string) bool
}

func PolicyOf(settings queue.Settings) Policy {
	return Policy{
		Strict: settings.On("strict", ""), PassFor: settings.Duration("pass_for"),
		GiveUpAfter: settings.Duration("unplaceable_after"), Limits: settings,
	}
}

func (p Policy) isAtLimit(name, subject string, count int) bool {
	limit := p.Limits.Int(name, subject)
	return limit > 0 && count >= limit
}

// BarsTemplate and BarsOwner take how many of its requests are live.
func (p Policy) BarsTemplate(template string, live int) bool {
	return p.Limits.On("paused", template) || p.isAtLimit("template_live", template, live)
}

func (p Policy) BarsOwner(owner string, live int) bool {
	return live > 0 && p.isAtLimit("owner_live", owner, live)
}

// ExplainBusy says why no more requests may start for now, or returns "".
func (p Policy) ExplainBusy(starting int) string {
	if !p.isAtLimit("max_starting", "", starting) {
		return ""
	}
	return fmt.Sprintf("%d of %d requests are starting", starting, p.Limits.Int("max_starting", ""))
}

// keepsRoomFor reports whether a request that does not fit may be passed no longer.
func (p Policy) keepsRoomFor(h Head, n Note, clock time.Time) bool {
	since, passed := n.passedSince(h)
	return p.PassFor == 0 || h.Order < 0 || passed && clock.Sub(since) >= p.PassFor
}
