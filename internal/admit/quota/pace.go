package quota

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

const (
	// wholeShare is the whole cluster, in the units of a Pace.
	wholeShare = 1e8
	// limited puts a line that is at a limit after all others.
	limited = 1 << 51
)

// Pace says when a line's requests have their turns: the one with n before it at Start + n × Step.
// Lines merged by that are in the order in which they would go if nothing ended meanwhile.
type Pace struct{ Start, Step int64 }

// IsNear reports whether the two give the same positions, as good as.
func (p Pace) IsNear(other Pace) bool {
	return max(p.Start-other.Start, other.Start-p.Start) <= p.Step/4 && max(p.Step-other.Step, other.Step-p.Step) <= p.Step/50
}

// Paces takes what the next request of each waiting line needs, and also gives the pace of every other line that has a share.
func (s *Standing) Paces(next map[string]Amounts) map[string]Pace {
	lines := maps.Clone(next)
	for name, a := range s.accounts {
		if _, waits := next[name]; !waits && a.parent == nil { // It is no team's.
			lines[name] = nil
		}
	}
	// Siblings that wait divide their parent's turns by weight.
	rivals, counted := map[*account]float64{}, map[*account]bool{}
	for _, line := range slices.Sorted(maps.Keys(next)) {
		for a := s.accountOf(line); a != s.root && !counted[a]; a = a.above {
			counted[a], rivals[a.above] = true, rivals[a.above]+a.weight
		}
	}
	paces := map[string]Pace{}
	inTurn := func(a, b string) int { return cmp.Or(s.Compare(a, b), cmp.Compare(a, b)) }
	for rank, line := range slices.SortedFunc(maps.Keys(lines), inTurn) {
		top, part := s.accountOf(line), 1.0
		for ; top.above != s.root; top = top.above {
			part *= top.weight / max(rivals[top.above], top.weight)
		}
		step := s.dominantShare(&account{team: top.team}, lines[line]) / part
		pace := Pace{Start: int64(min(s.shareOf(top), 1e4)*wholeShare) + int64(rank), Step: min(max(int64(step*wholeShare), 1000), 1e9)}
		if s.CountAllowed(line, lines[line]) == 0 {
			pace.Start += limited
		} else if covered := s.countCovered(line, lines[line]); covered > 0 {
			pace.Start = -pace.Step * int64(min(covered, 1e5)) // Those go before all that no guarantee covers.
		}
		paces[line] = pace
	}
	return paces
}

// countCovered is how many more such requests a guarantee of the line's covers.
func (s *Standing) countCovered(line string, each Amounts) (count int) {
	for a := s.accountOf(line); a != s.root; a = a.above {
		count = max(count, sort.Search(1<<20, func(n int) bool { return !a.covers(each, n+1) }))
	}
	return count
}
