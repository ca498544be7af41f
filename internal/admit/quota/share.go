package quota

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// History is what each line has held, with older times counting less. It is stored as JSON.
type History struct {
	At time.Time `json:"at"`
	// Lines is sorted, so that sums of them are always the same.
	Lines []Use `json:"lines"`
}

// Use is a line's mean up to a history's time, and what it has held since.
type Use struct {
	Line string               `json:"line"`
	Mean map[Resource]float64 `json:"mean"`
	Held map[Resource]int     `json:"held"`
}

// forgotten is a mean too small to tell one line from another.
const forgotten = 1e-3

// Advance returns the history at a later time, from which the lines have other holdings.
func (h History) Advance(now time.Time, halfLife time.Duration, holdings map[string]Holding, coreMHz int) History {
	remains := 0.0
	if halfLife > 0 {
		remains = math.Exp2(-max(now.Sub(h.At), 0).Seconds() / halfLife.Seconds())
	}
	uses := map[string]Use{}
	for _, before := range h.Lines {
		mean := map[Resource]float64{}
		for resource, n := range before.Mean {
			mean[resource] = n * remains
		}
		for resource, n := range before.Held {
			mean[resource] += float64(n) * (1 - remains)
		}
		maps.DeleteFunc(mean, func(resource Resource, n float64) bool {
			return halfLife == 0 || n < forgotten && before.Held[resource] == 0
		})
		if len(mean) > 0 {
			uses[before.Line] = Use{Line: before.Line, Mean: mean}
		}
	}
	for line, holding := range holdings {
		use := Use{Line: line, Mean: uses[line].Mean, Held: map[Resource]int{}}
		for key, n := range holding.All {
			if key.Resource == Cores {
				key.Resource, n = CPU, n*coreMHz
			}
			use.Held[key.Resource] += n
		}
		uses[line] = use
	}
	return History{At: now, Lines: slices.SortedFunc(maps.Values(uses), func(a, b Use) int { return cmp.Compare(a.Line, b.Line) })}
}

// HoldsTheSame reports whether one history follows from the other by time alone.
func (h History) HoldsTheSame(other History) bool {
	holders := func(h History) []Use {
		return slices.DeleteFunc(slices.Clone(h.Lines), func(u Use) bool { return len(u.Held) == 0 })
	}
	return slices.EqualFunc(holders(h), holders(other), func(a, b Use) bool { return a.Line == b.Line && maps.Equal(a.Held, b.Held) })
}

// dominantShare is the account's largest share of any resource, for its weight, if it had so much more. What it
// holds now counts as much as its past does. By the past alone, one team would take all until they were even.
func (s *Standing) dominantShare(a *account, more Amounts) (share float64) {
	for key, room := range s.room {
		if key.Pool == "" && room > 0 {
			share = max(share, (float64(a.held[key]+more[key])+a.past[key.Resource])/float64(2*room))
		}
	}
	return share / a.weight
}

func (s *Standing) shareOf(a *account) float64 {
	if a.share < 0 {
		a.share = s.dominantShare(a, nil)
	}
	return a.share
}

// Compare is negative if it is the first line's turn before the other's, and 0 if their shares do not say.
func (s *Standing) Compare(line, other string) int {
	if s == nil {
		return 0
	}
	a, b := findSiblings(s.accountOf(line), s.accountOf(other))
	return cmp.Compare(s.shareOf(a), s.shareOf(b))
}

// StaysBehind reports whether a line would have no greater share than another even with so much more.
func (s *Standing) StaysBehind(line string, more Amounts, other string) bool {
	if s == nil {
		return false
	}
	a, b := findSiblings(s.accountOf(line), s.accountOf(other))
	return a != b && s.dominantShare(a, more) <= s.shareOf(b)
}
