package cycle

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/queue"
)

// passesKept is roughly how many passes a shape remembers.
const passesKept = 8

// Note is what the admitter says and remembers about a shape. It lives in
// Redis, so that a new admitter restarts no clock.
type Note struct {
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

func (n Note) equal(other Note) bool {
	return n.Reason == other.Reason && n.Stuck == other.Stuck && slices.Equal(n.Passes, other.Passes)
}

// passedSince returns when the request was first passed, if it has been.
func (n Note) passedSince(h Head) (time.Time, bool) {
	at := slices.IndexFunc(n.Passes, func(p pass) bool { return p.Order >= h.Order })
	if at < 0 {
		return time.Time{}, false
	}
	return duration.Later(time.UnixMilli(n.Passes[at].At), h.Since), true
}

// passedBy returns the note with one more pass. Passes that are close in time
// are merged, in favour of the requests passed.
func (n Note) passedBy(passer, first Head, now time.Time, passFor time.Duration) Note {
	passes := slices.DeleteFunc(slices.Clone(n.Passes), func(p pass) bool { return p.Order < first.Order })
	for len(passes) > 1 && now.Sub(time.UnixMilli(passes[1].At)) >= passFor {
		passes = passes[1:] // both have run out, and the second covers the first
	}
	switch last := len(passes) - 1; {
	case last >= 0 && passes[last].Order >= passer.Order:
	case last >= 0 && now.Sub(time.UnixMilli(passes[last].At)) < passFor/passesKept:
		passes[last].Order = passer.Order
	default:
		passes = append(passes, pass{At: now.UnixMilli(), Order: passer.Order})
	}
	n.Passes = passes
	return n
}

func (n Note) Encode() queue.Note {
	if n.Stuck == 0 && len(n.Passes) == 0 {
		return queue.Note{Reason: n.Reason}
	}
	memo, _ := json.Marshal(n) // it holds only numbers
	return queue.Note{Reason: n.Reason, Memo: string(memo)}
}

func DecodeNote(stored queue.Note) Note {
	n := Note{Reason: stored.Reason}
	_ = json.Unmarshal([]byte(stored.Memo), &n) // without a memo, its clocks start now
	return n
}

// formatDuration writes 10m where Go writes 10m0s.
func formatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
