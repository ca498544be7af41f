package timetable

import (
	"fmt"
	"time"
)

// Overlap says what becomes of a time while the schedule's last request has not ended.
type Overlap string

// The rules for overlap.
const (
	Allow   Overlap = "allow"
	Skip    Overlap = "skip"
	Wait    Overlap = "wait"
	Replace Overlap = "replace"
)

// Missed says which of the times that passed unnoticed still get a request.
type Missed string

// The rules for missed times.
const (
	None Missed = "none"
	Last Missed = "last"
	All  Missed = "all"
)

const (
	// grace is how late a time may be without counting as missed.
	grace = time.Minute
	// mostMadeUp bounds the rule All.
	mostMadeUp = 100
)

// Rules is a schedule's timetable.
type Rules struct {
	Times   Times
	Overlap Overlap
	Missed  Missed
}

// Decision is one step of a schedule.
type Decision struct {
	// Due is the time to make a request for, if any.
	Due time.Time
	// Release says to release the last request first, and Follow that the new one must wait for its end.
	Release, Follow bool
	// Skipped says which times get no request, and why.
	Skipped string
	// Cursor is the new cursor once that is done, and Next the first time after it, if any.
	Cursor, Next time.Time
}

// Decide takes a step. Every time up to the cursor has been dealt with, and it never
// moves back, so a clock that is set back repeats nothing. Live says that the last request has not ended.
func (r Rules) Decide(cursor, now time.Time, live bool) Decision {
	d := Decision{Cursor: cursor, Next: r.Times.Next(cursor)}
	advance := func(to time.Time) { d.Cursor, d.Next = to, r.Times.Next(to) }
	skip := func(last time.Time, why string) {
		d.Skipped = fmt.Sprintf("%s: %s", describeSpan(d.Next, last), why)
		advance(last)
	}
	if last := r.Times.allButLast(cursor, now.Add(-grace), r.countMadeUp(now)); !last.IsZero() {
		skip(last, "missed")
	}
	switch {
	case d.Next.IsZero() || d.Next.After(now):
	case live && r.Overlap == Skip:
		skip(r.Times.allButLast(d.Cursor, now, 0), "the last request had not ended")
	default:
		d.Due = d.Next
		d.Release, d.Follow = live && r.Overlap == Replace, live && r.Overlap != Allow
		advance(d.Due)
	}
	return d
}

// countMadeUp says how many of the missed times get a request.
func (r Rules) countMadeUp(now time.Time) int {
	if r.Missed == All {
		return mostMadeUp
	}
	if fresh := r.Times.Next(now.Add(-grace)); r.Missed == Last && (fresh.IsZero() || fresh.After(now)) {
		return 1
	}
	return 0
}

func describeSpan(first, last time.Time) string {
	if first.Equal(last) {
		return first.Format(time.RFC3339)
	}
	return first.Format(time.RFC3339) + " to " + last.Format(time.RFC3339)
}
