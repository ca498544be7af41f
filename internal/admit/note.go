package admit

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/usherq/usher/queue"
)

// passesKept is roughly how many passes a shape remembers.
const passesKept = 8

// note is what the admitter says and remembers about a shape. It lives in
// Redis, so that a new admitter restarts no clock.
type note struct {
	Reason string `json:"-"`
	// Stuck is since when, in milliseconds, the shape could not start however
	// much room were freed.
	Stuck  int64  `json:"stuck,omitempty"`
	Passes []pass `json:"passes,omitempty"`
}

// pass records that a request was admitted ahead of all those of the shape up
// to its Order. Times and orders both rise along a note's passes.
//
// The clock of a request thus starts when it is first passed, wherever in its
// lane it stands. Were it to start at the head, the tenth large request would
// be passed for ten times the stated time.
type pass struct {
	At    int64 `json:"at"`
	Order int64 `json:"order"`
}

func (n note) equal(other note) bool {
	return n.Reason == other.Reason && n.Stuck == other.Stuck && slices.Equal(n.Passes, other.Passes)
}

// passedSince returns when the request was first passed, if it has been.
func (n note) passedSince(h head) (time.Time, bool) {
	at := slices.IndexFunc(n.Passes, func(p pass) bool { return p.Order >= h.order })
	if at < 0 {
		return time.Time{}, false
	}
	return later(time.UnixMilli(n.Passes[at].At), h.since), true
}

// passedBy returns the note with one more pass. Passes that are close in time
// are merged, in favour of the requests passed.
func (n note) passedBy(passer, first head, now time.Time, passFor time.Duration) note {
	passes := slices.DeleteFunc(slices.Clone(n.Passes), func(p pass) bool { return p.Order < first.order })
	for len(passes) > 1 && now.Sub(time.UnixMilli(passes[1].At)) >= passFor {
		passes = passes[1:] // both have run out, and the second covers the first
	}
	switch last := len(passes) - 1; {
	case last >= 0 && passes[last].Order >= passer.order:
	case last >= 0 && now.Sub(time.UnixMilli(passes[last].At)) < passFor/passesKept:
		passes[last].Order = passer.order
	default:
		passes = append(passes, pass{At: now.UnixMilli(), Order: passer.order})
	}
	n.Passes = passes
	return n
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (n note) encode() queue.Note {
	if n.Stuck == 0 && len(n.Passes) == 0 {
		return queue.Note{Reason: n.Reason}
	}
	memo, _ := json.Marshal(n) // it holds only numbers
	return queue.Note{Reason: n.Reason, Memo: string(memo)}
}

func decodeNote(stored queue.Note) note {
	n := note{Reason: stored.Reason}
	_ = json.Unmarshal([]byte(stored.Memo), &n) // without a memo, its clocks start now
	return n
}
