package quota

import (
	"cmp"
	"fmt"
	"maps"
	"math"
)

// ExplainNever says why a line could not have so much even if its teams held nothing, or returns "".
func (s *Standing) ExplainNever(line string, need Amounts) string {
	if s == nil {
		return ""
	}
	for a := s.accountOf(line); a != s.root; a = a.above {
		if key, over := a.findOver(need, func(Key) int { return 0 }); over {
			return fmt.Sprintf("it needs %d %s, and the limit of team %s is %d", need[key], key.unit(), a.name, a.limit[key])
		}
	}
	return ""
}

// findOver returns a resource of which the account would pass its limit.
func (a *account) findOver(need Amounts, used func(Key) int) (Key, bool) {
	var over Amounts
	for key, most := range a.limit {
		if need[key] > 0 && used(key)+need[key] > most {
			if over == nil {
				over = Amounts{}
			}
			over[key] = 1
		}
	}
	if over == nil {
		return Key{}, false
	}
	return over.SortedKeys()[0], true
}

// ExplainLimit says which limit keeps a line from having so much more, or returns "".
func (s *Standing) ExplainLimit(line string, need Amounts) string {
	if s == nil {
		return ""
	}
	for a := s.accountOf(line); a != s.root; a = a.above {
		if key, over := a.findOver(need, func(key Key) int { return s.holds(a, key) }); over {
			words := fmt.Sprintf("team %s holds %d of its %d %s", a.name, s.holds(a, key), a.limit[key], key.unit())
			if s.holds(a, key) < a.limit[key] {
				words += fmt.Sprintf(", and this needs %d", need[key])
			}
			return words
		}
		if _, over := a.findOver(need, func(key Key) int { return s.holds(a, key) + a.kept[key] }); over && !s.Searching {
			return fmt.Sprintf("what team %s has left under its limit is being kept for an earlier request", a.name)
		}
	}
	return ""
}

// ExplainFirm says why a line may have so much more only if it can be preempted, or returns "".
func (s *Standing) ExplainFirm(line string, need Amounts) string {
	if s == nil || len(s.root.passedOn) == 0 {
		return ""
	}
	for _, key := range need.SortedKeys() {
		more := s.accountOf(line).spill(key, need[key], func(a *account) int { return a.spokenFor[key] })
		if more == 0 || !s.hasIdleGuarantee(key) {
			continue
		}
		switch free := s.room[key] - s.root.spokenFor[key]; {
		case more > free:
			return fmt.Sprintf("only a preemptible request may borrow what other teams are guaranteed; this needs %d %s that team %s is not guaranteed, and %d is spare",
				more, key.unit(), TeamOf(line), max(free, 0))
		case more > free-s.root.keptFirm[key] && !s.Searching:
			return "the room that no team is guaranteed is being kept for an earlier request"
		}
	}
	return ""
}

// hasIdleGuarantee is false when whether a firm request has room is only for the nodes to say.
func (s *Standing) hasIdleGuarantee(key Key) bool { return s.root.spokenFor[key] != s.root.firm[key] }

// Explain says why a line may not have so much more, firmly or not, or returns "".
// Of two causes, it gives the one that no release would end.
func (s *Standing) Explain(line string, need Amounts, firm bool) string {
	limit := s.ExplainLimit(line, need)
	if !firm || limit != "" && !s.alwaysBorrows(line, need) {
		return limit
	}
	return cmp.Or(s.ExplainFirm(line, need), limit)
}

// alwaysBorrows reports whether a line would need another team's guarantee for so much even if nobody held anything.
func (s *Standing) alwaysBorrows(line string, need Amounts) bool {
	for key, n := range need {
		least := s.accountOf(line).spill(key, n, func(a *account) int { return a.passedOn[key] })
		if s.root.passedOn[key] > 0 && least > max(s.room[key]-s.root.passedOn[key], 0) {
			return true
		}
	}
	return false
}

// spill is how much of a firm need no guarantee covers, from a line up to the root.
func (a *account) spill(key Key, need int, spokenFor func(*account) int) int {
	for ; a.above != nil; a = a.above {
		need = max(need-max(a.reserved[key]-spokenFor(a), 0), 0)
	}
	return need
}

// Keep sets aside what a waiting request needs, so that smaller ones cannot pass it for ever.
// It keeps nothing for one that only an operator can help.
func (s *Standing) Keep(line string, need Amounts, firm bool) {
	if s == nil || firm && s.alwaysBorrows(line, need) {
		return
	}
	own, kept := s.accountOf(line), maps.Clone(need)
	for key, n := range need {
		if !firm || s.root.passedOn[key] == 0 {
			continue
		}
		spilt := own.spill(key, n, func(a *account) int { return a.spokenFor[key] })
		s.root.keptFirm[key] += spilt
		// What it would have to borrow must first be given up by firm requests. Keeping
		// that much under the limit as well would only leave lendable room idle.
		if s.hasIdleGuarantee(key) {
			kept[key] -= max(spilt-max(s.room[key]-s.root.spokenFor[key], 0), 0)
		}
	}
	for a := own; a != s.root; a = a.above {
		a.kept.add(kept, 1)
	}
}

// CountAllowed is how many times a line may have so much more under its limits.
func (s *Standing) CountAllowed(line string, each Amounts) int {
	count := math.MaxInt
	if s == nil {
		return count
	}
	for a := s.accountOf(line); a != s.root; a = a.above {
		for key, most := range a.limit {
			if each[key] > 0 {
				count = min(count, max(most-a.held[key], 0)/each[key])
			}
		}
	}
	return count
}

// covers reports whether the account's guarantee is for something that a request uses, and is not
// exceeded, in any such resource, by what the account holds and so many more of those requests.
func (a *account) covers(request Amounts, more int) (covered bool) {
	for key, guaranteed := range a.guaranteed {
		if request[key] == 0 {
			continue
		}
		if a.held[key]+more*request[key] > guaranteed {
			return false
		}
		covered = true
	}
	return covered
}

// Distance is how far a request must reach for a guarantee that covers it: 0 for its own
// team's, 1 for the parent's, and so on, or Unguaranteed.
func (s *Standing) Distance(line string, need Amounts) int {
	if s == nil {
		return Unguaranteed
	}
	for a, distance := s.accountOf(line).above, 0; a != s.root; a, distance = a.above, distance+1 {
		if a.covers(need, 1) {
			return distance
		}
	}
	return Unguaranteed
}

// Unguaranteed is the Distance of a request that no guarantee covers.
const Unguaranteed = math.MaxInt

// Reclaimer names a team that is taking back its guarantee if a request of one line displaces
// one of another, or returns "". That is a team which the other is not in.
func (s *Standing) Reclaimer(line string, need Amounts, other string) string {
	if s == nil {
		return ""
	}
	own := s.accountOf(line)
	for a, common := own, findCommon(own, s.accountOf(other)); a != common; a = a.above {
		if a.covers(need, 1) {
			return a.name
		}
	}
	return ""
}

// Shelters reports whether something that a line holds is within a guarantee that another line has no part in.
func (s *Standing) Shelters(line string, held Amounts, other string) bool {
	if s == nil {
		return false
	}
	own := s.accountOf(line)
	for a, common := own, findCommon(own, s.accountOf(other)); a != common; a = a.above {
		if a.covers(held, 0) {
			return true
		}
	}
	return false
}

// findCommon returns the lowest account that counts both.
func findCommon(a, b *account) *account {
	if a, b = findSiblings(a, b); a == b {
		return a
	}
	return a.above
}

// findSiblings returns the two accounts, at or above two lines, that have the same one above them.
func findSiblings(a, b *account) (*account, *account) {
	for a.above != b.above {
		if a.depth > b.depth {
			a = a.above
		} else {
			b = b.above
		}
	}
	return a, b
}
