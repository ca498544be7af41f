package quota

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"

	"github.com/usherq/usher/internal/wire"
)

// Holding is what the environments of one line are charged, and the part of that which is firm.
type Holding struct{ All, Firm Charge }

// Cluster is what the teams share.
type Cluster struct {
	// Room is what the nodes have, less what others than Usher use.
	Room Charge
	// CoreMHz is what a reserved core counts as.
	CoreMHz int
}

// Standing is how the teams stand in one cycle, which tries things out on it.
// It is nil if there are no teams, and then allows everything.
type Standing struct {
	tree    *Tree
	coreMHz int
	room    Amounts
	root    *account
	// accounts has those of teams and of lines, whose names differ by the slash.
	accounts map[string]*account
	// weightOf gives the weight of a line that is one owner's.
	weightOf func(owner string) int
	// Searching is set while victims are sought. Earlier victims are then counted out, and what
	// is merely kept counts as free, since nobody is to be displaced for its sake.
	Searching bool
}

// account is a team, a line or the root, and counts all that is below it.
type account struct {
	*team
	above *account
	depth int
	held  Amounts
	// spokenFor is, summed over the accounts just below, the greater of what each is
	// guaranteed and what it holds firmly. Of the root, it is all that cannot be lent.
	spokenFor Amounts
	// kept is set aside, under the limit, for requests that wait.
	kept Amounts
	// twice is counted in held both for a victim and for the request that is to take its place.
	twice Amounts
	// past is the mean of what it has held in the whole cluster, with older times counting less.
	past map[Resource]float64
	// share is negative until it is worked out.
	share float64

	// Only the root has these: all that is held firmly, and what is kept for firm requests.
	firm, keptFirm Amounts
}

// Stand returns how the teams stand with some holdings, by line.
func (t *Tree) Stand(cluster Cluster, holdings map[string]Holding, history History, weightOf func(owner string) int) *Standing {
	if t == nil {
		return nil
	}
	s := &Standing{tree: t, coreMHz: cluster.CoreMHz, accounts: map[string]*account{}, weightOf: weightOf}
	s.room, s.root = s.Weigh(cluster.Room), newAccount(t.root, nil)
	s.root.firm, s.root.keptFirm = Amounts{}, Amounts{}
	for line, h := range holdings {
		firm := s.Weigh(h.Firm)
		s.Add(line, firm, true, 1)
		s.Add(line, s.Weigh(h.All).Beyond(firm), false, 1)
	}
	for _, use := range history.Lines {
		if t.byName[TeamOf(use.Line)] == nil {
			continue
		}
		for a := s.accountOf(use.Line); a != s.root; a = a.above {
			for resource, mean := range use.Mean {
				a.past[resource] += mean
			}
		}
	}
	return s
}

func newAccount(m *team, above *account) *account {
	a := &account{team: m, above: above, held: Amounts{}, spokenFor: Amounts{}, kept: Amounts{}, twice: Amounts{},
		past: map[Resource]float64{}, share: -1}
	if maps.Copy(a.spokenFor, m.passedOn); above != nil {
		a.depth = above.depth + 1
	}
	return a
}

// accountOf takes a line whose team is not known, as while requests are being regrouped, for the default team's.
func (s *Standing) accountOf(line string) *account {
	if a := s.accounts[line]; a != nil {
		return a
	}
	name, owner, _ := strings.Cut(line, "/")
	own := &team{name: line, weight: 1}
	if owner != "" {
		own.weight = float64(max(s.weightOf(owner), 1))
	}
	s.accounts[line] = newAccount(own, s.teamAccount(cmp.Or(s.tree.byName[name], s.tree.byName[wire.DefaultTeam])))
	return s.accounts[line]
}

func (s *Standing) teamAccount(m *team) *account {
	if m.parent == nil {
		return s.root
	}
	if s.accounts[m.name] == nil {
		s.accounts[m.name] = newAccount(m, s.teamAccount(m.parent))
	}
	return s.accounts[m.name]
}

// Weigh gives a charge as the quotas count it.
func (s *Standing) Weigh(c Charge) Amounts {
	if s == nil {
		return nil
	}
	a := make(Amounts, len(c))
	for key, n := range c {
		if key.Resource == Cores {
			key.Resource, n = CPU, n*s.coreMHz
		}
		if n == 0 {
			continue
		}
		a[Key{Resource: key.Resource}] += n
		for _, pool := range s.tree.pools {
			if key.Pool == pool || key.Pool == anyPool {
				a[Key{pool, key.Resource}] += n
			}
		}
	}
	return a
}

// Add counts something in for a line so many times, or with a sign of -1 out.
func (s *Standing) Add(line string, amounts Amounts, firm bool, sign int) {
	if s == nil {
		return
	}
	for a := s.accountOf(line); a != s.root; a = a.above {
		a.held.add(amounts, sign)
		a.share = -1
	}
	if !firm {
		return
	}
	s.root.firm.add(amounts, sign)
	for key, n := range amounts {
		for a, more := s.accountOf(line), sign*n; a != nil && more != 0; a = a.above {
			before := max(a.spokenFor[key], a.reserved[key])
			a.spokenFor[key] += more
			more = max(a.spokenFor[key], a.reserved[key]) - before
		}
	}
}

// Overlap notes that a need, which has been added for a line, takes the place of what some victims still
// hold, by line. A limit then counts only the greater of the two. A sign of -1 undoes that.
func (s *Standing) Overlap(line string, need Amounts, victims map[string]Charge, sign int) {
	if s == nil {
		return
	}
	for a := s.accountOf(line); a != s.root; a = a.above {
		replaced := Amounts{}
		for other, charge := range victims {
			if findCommon(s.accountOf(line), s.accountOf(other)).depth >= a.depth {
				replaced.add(s.Weigh(charge), 1)
			}
		}
		for key, n := range need {
			a.twice[key] += sign * min(n, replaced[key])
		}
	}
}

// holds is what a limit is checked against.
func (s *Standing) holds(a *account, key Key) int {
	if s.Searching {
		return a.held[key]
	}
	return a.held[key] - a.twice[key]
}

// Describe gives a team with what it holds. With hasCluster, it warns of guarantees that the nodes cannot meet.
func (s *Standing) Describe(name string, hasCluster bool) wire.TeamStatus {
	m := s.tree.byName[name]
	status := wire.TeamStatus{Name: name, Team: s.tree.Teams[name], Held: s.teamAccount(m).held.quotaIn(m.pool)}
	status.Weight, status.Share = m.weight, math.Round(1e4*m.weight*s.shareOf(s.teamAccount(m)))/1e4
	if hasCluster && m.pool != "" && s.room[Key{m.pool, Memory}] == 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("team %s is for node pool %q, which has no node that takes work", name, m.pool))
	}
	for _, key := range m.guaranteed.SortedKeys() {
		if all := s.tree.root.passedOn[key]; hasCluster && all > s.room[key] {
			status.Warnings = append(status.Warnings, fmt.Sprintf(
				"the teams are guaranteed %d %s in all, and the cluster has only %d for Usher, so not every guarantee can be honoured at once", all, key.unit(), s.room[key]))
		}
	}
	return status
}
