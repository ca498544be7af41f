package registry

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/usherq/usher/internal/registry/query"
)

// The index is one sorted set in byte order. Its members point to entries:
//
//	k SUBJECT PATH/             a subject's entries
//	p SCOPE PATH/ SUBJECT       the subjects under a prefix
//	v SCOPE PATH RANK SUBJECT   the subjects by number or position
//
// Everything below a prefix is adjacent, so one pointer serves every level, and
// the slash after PATH is what makes segments match whole. SCOPE is "/" for a
// shared key; an owner's key is listed under the owner's name and under "*".
// Nobody's query therefore reads past entries that they may not see.

// span is the members from one prefix up to and including another.
type span struct{ first, last string }

func (s span) min() string { return "[" + s.first }
func (s span) max() string { return "(" + s.last + "\xff" }

func (v View) scopes() []string {
	switch {
	case v.All:
		return []string{"/", "*"}
	case v.Owner != "":
		return []string{"/", query.Escape(v.Owner)}
	default:
		return []string{"/"}
	}
}

// spansOf returns the parts of the index that hold every entry that meets the
// term, and few others.
func spansOf(term query.Term, view View) []span {
	var spans []span
	for _, scope := range view.scopes() {
		values := "v " + scope + " " + term.Path + " "
		switch {
		case term.Range != nil:
			spans = append(spans, numberSpan(values, *term.Range))
		case term.Area != nil:
			for _, cell := range cover(term.Area.Bounds()) {
				spans = append(spans, span{values + positionRank(cell.first), values + positionRank(cell.last)})
			}
		case term.Path == "":
			spans = append(spans, span{"p " + scope + " ", "p " + scope + " "})
		default:
			paths := "p " + scope + " " + term.Path + "/"
			spans = append(spans, span{paths, paths})
		}
	}
	return spans
}

func subjectSpan(subject Subject) span {
	head := "k " + subject.encode() + " "
	return span{head, head}
}

func numberSpan(head string, r query.Range) span {
	if r.OpenMin {
		r.Min = math.Nextafter(r.Min, math.Inf(1))
	}
	if r.OpenMax {
		r.Max = math.Nextafter(r.Max, math.Inf(-1))
	}
	return span{head + numberRank(r.Min), head + numberRank(r.Max)}
}

// rankOf gives a value's place in the index, or "-" if it has none.
func rankOf(value json.RawMessage) string {
	if number, ok := query.Number(value); ok {
		return numberRank(number)
	}
	if position, ok := query.PositionOf(value); ok {
		return positionRank(interleave(row(position.Lat), column(position.Lon)))
	}
	return "-"
}

// numberRank writes a number so that byte order is numeric order: positive
// numbers get the top bit, and negative ones have every bit flipped.
func numberRank(n float64) string {
	bits := math.Float64bits(n) | 1<<63 // this also makes -0 the same as 0
	if n < 0 {
		bits = ^bits
	}
	return fmt.Sprintf("n%016x", bits)
}

func positionRank(code uint64) string { return fmt.Sprintf("g%013x", code) }
