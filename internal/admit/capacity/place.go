package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usherq/usher/jobs"
)

// mostScored is among how many nodes with room the best is chosen. Nomad, too, scores
// only a few, which it picks at random, so looking further would make no better guess.
const mostScored = 24

// holding is an allocation that exists.
type holding struct {
	Portion
	group string
	// mountsKnown is set if its amounts include its volumes.
	mountsKnown bool
}

// Candidate is an environment as placement sees it. For a request that is
// still waiting, only needs is set.
type Candidate struct {
	Needs Footprint
	Held  []holding
	// finished lists the stages that will ask for nothing more.
	finished []string
	// SkipDetails saves working out which resource a misfit lacks.
	SkipDetails bool
}

// Misfit is the first allocation of a request for which no node had room.
type Misfit struct {
	needs  Footprint
	stage  string
	demand *jobs.Demand
	// first is set if no other allocation of the request had been placed.
	first bool
	// anywhere is set if its volume's node is only one of several that were tried.
	anywhere bool
	// short is the resource that was lacking, want how much of it was needed,
	// and most the largest amount that a matching node had free. Short is
	// empty if no node matches, or if distinct_hosts ruled out those that do.
	short      resource
	want, most int
}

// Place simulates Nomad's bin-packing for what b needs and does not yet hold,
// and leaves the room as it was. If all of it fits, misfit is nil; otherwise
// the portions are those found before the misfit.
func (r *Room) Place(b Candidate) ([]Portion, *Misfit) {
	_, portions, failed := r.Site(b)
	return portions, failed
}

func (r *Room) placeStages(b Candidate) ([]Portion, *Misfit) {
	portions, failed := r.placeInOrder(b, b.Needs.Stages)
	if failed == nil || failed.first || len(b.Needs.Stages) < 2 {
		return portions, failed
	}
	// An earlier stage may have taken the only node that suits a later one.
	// Nomad breaks ties at random, so it may well do better.
	stages := slices.Clone(b.Needs.Stages)
	if at := slices.IndexFunc(stages, func(s StageNeeds) bool { return s.Name == failed.stage }); at > 0 {
		stages[0], stages[at] = stages[at], stages[0]
		if other, failedAgain := r.placeInOrder(b, stages); failedAgain == nil {
			return other, nil
		}
	}
	return portions, failed
}

// placement is the state of one try at placing an environment.
type placement struct {
	*Room
	Candidate
	portions []Portion
	// unmatched are the holdings that no group has yet been found to own.
	unmatched []holding
	// lent is, by batch stage, the room that its descendants may take over.
	lent map[string][]Portion
}

func (r *Room) placeInOrder(b Candidate, stages []StageNeeds) ([]Portion, *Misfit) {
	p := placement{Room: r, Candidate: b, unmatched: slices.Clone(b.Held)}
	defer func() { r.GiveBack(p.portions...) }()
	for _, stage := range stages {
		if slices.Contains(b.finished, stage.Name) {
			continue
		}
		if failed := p.placeStage(stage); failed != nil {
			return p.portions, failed
		}
	}
	return p.portions, nil
}

func (p *placement) placeStage(stage StageNeeds) *Misfit {
	var ofStage []int // the node of each allocation so far
	first := 0        // where in it the present group begins
	for g := range stage.Groups {
		u := UnitOf(&stage.Groups[g])
		// A group with per_alloc volumes is listed once for each allocation.
		if g > 0 && u.Group != stage.Groups[g-1].Group {
			first = len(ofStage)
		}
		for range u.Count {
			apartFrom := ofStage[first:]
			if u.DistinctInJob {
				apartFrom = ofStage
			}
			part, failed := p.placeUnit(stage, u, apartFrom)
			if failed != nil {
				return failed
			}
			ofStage = append(ofStage, part.Node)
			p.lend(stage, part)
		}
	}
	return nil
}

// placeUnit finds the allocation among those that exist, or else takes room
// for it. It returns all that the allocation takes.
func (p *placement) placeUnit(stage StageNeeds, u unit, siblings []int) (Portion, *Misfit) {
	if h, ok := p.adopt(u); ok {
		return h, nil
	}
	best, bestScore, scored := -1, 0.0, 0
	for _, i := range p.Matcher.Match(u.Demand).Nodes {
		n := &p.Nodes[i]
		if !n.hasBasics(&u.least) && !p.hasLoanOn(stage, i) {
			continue
		}
		extra := p.beyondLoans(stage, i, u.AmountsOn(n))
		if !n.fits(extra) || u.DistinctHosts && slices.Contains(siblings, i) {
			continue
		}
		if score := p.score(i, u, extra, siblings); best < 0 || score > bestScore {
			best, bestScore = i, score
		}
		if scored++; scored == mostScored {
			break
		}
	}
	if best < 0 {
		return Portion{}, p.describeMisfit(stage, u, siblings)
	}
	whole := u.AmountsOn(&p.Nodes[best])
	p.takePortion(Portion{best, p.borrow(stage, best, whole)})
	return Portion{best, whole}, nil
}

func (p *placement) takePortion(part Portion) {
	p.portions = append(p.portions, part)
	p.Take(part)
}

// adopt matches the allocation with one that exists. A group's name can recur
// in the environment's other jobs, so amounts decide first. One that matches
// by name alone is being resized, and needs the difference where it is.
func (p *placement) adopt(u unit) (Portion, bool) {
	at := slices.IndexFunc(p.unmatched, func(h holding) bool { return h.group == u.Group && p.suits(h, u) })
	if at < 0 {
		at = slices.IndexFunc(p.unmatched, func(h holding) bool {
			n := &p.Nodes[h.Node]
			return h.group == u.Group && !p.suitsSomeGroup(h) && n.hasVolumes(u) && n.fits(u.AmountsOn(n).beyond(h.Amounts))
		})
	}
	if at < 0 {
		return Portion{}, false
	}
	h := p.unmatched[at]
	p.unmatched = slices.Delete(p.unmatched, at, at+1)
	if !p.suits(h, u) {
		p.takePortion(Portion{h.Node, u.AmountsOn(&p.Nodes[h.Node]).beyond(h.Amounts)})
	}
	return h.Portion, true
}

// suits reports whether the holding has the allocation's size and its volumes.
func (p *placement) suits(h holding, u unit) bool {
	n := &p.Nodes[h.Node]
	lacks := func(m Mount) bool { return m.countsOn(n) && h.Amounts[m.resource()] == 0 }
	return h.Amounts[Memory] == u.MemoryMB && h.Amounts[cores] == u.Cores && (u.Cores > 0 || h.Amounts[CPU] == u.CPU) &&
		n.hasVolumes(u) && (!h.mountsKnown || !slices.ContainsFunc(u.mounts, lacks))
}

// suitsSomeGroup reports whether the holding is exactly what some group needs.
func (p *placement) suitsSomeGroup(h holding) bool {
	return slices.ContainsFunc(p.Needs.Stages, func(s StageNeeds) bool {
		return slices.ContainsFunc(s.Groups, func(d jobs.Demand) bool {
			return d.Group == h.group && p.suits(h, unit{Demand: &d, mounts: mountsOf(&d)})
		})
	})
}

// score ranks a node as Nomad does: the fuller the better, but a group is
// spread out, and an affinity against the node outweighs both.
func (p *placement) score(i int, u unit, extra amounts, siblings []int) float64 {
	score := p.Nodes[i].fullness(extra)
	collisions := 0
	for _, sibling := range siblings {
		if sibling == i {
			collisions++
		}
	}
	if collisions > 0 {
		score = (score - float64(collisions+1)/float64(u.Count)) / 2
	}
	if slices.Contains(p.Needs.Avoid, p.Nodes[i].ID) {
		score -= 2
	}
	return score
}

func (p *placement) lend(stage StageNeeds, part Portion) {
	if !stage.batch() {
		return
	}
	if p.lent == nil {
		p.lent = map[string][]Portion{}
	}
	p.lent[stage.Name] = append(p.lent[stage.Name], Portion{part.Node, maps.Clone(part.Amounts)})
}

func (p *placement) hasLoanOn(stage StageNeeds, node int) bool {
	return len(stage.After) > 0 && slices.ContainsFunc(stage.After, func(ancestor string) bool {
		return slices.ContainsFunc(p.lent[ancestor], func(loan Portion) bool { return loan.Node == node })
	})
}

// beyondLoans is the part of a that the stage's batch ancestors do not leave
// to it on the node. A CSI volume is left to it on any node.
func (p *placement) beyondLoans(stage StageNeeds, node int, a amounts) amounts {
	for _, ancestor := range stage.After {
		for _, loan := range p.lent[ancestor] {
			if loan.Node == node {
				a = a.beyond(loan.Amounts)
			} else if volumes := loan.Amounts.csiVolumes(); volumes != nil {
				a = a.beyond(volumes)
			}
		}
	}
	return a
}

// borrow is beyondLoans, and uses the loans up.
func (p *placement) borrow(stage StageNeeds, node int, a amounts) amounts {
	for _, ancestor := range stage.After {
		for i, loan := range p.lent[ancestor] {
			if loan.Node == node {
				a, p.lent[ancestor][i].Amounts = a.beyond(loan.Amounts), loan.Amounts.beyond(a)
			} else if volumes := loan.Amounts.csiVolumes(); volumes != nil {
				a, p.lent[ancestor][i].Amounts = a.beyond(volumes), loan.Amounts.beyond(a.csiVolumes())
			}
		}
	}
	return a
}

// shortfalls counts the nodes that lack each basic resource, and the most that one of them has.
type shortfalls struct{ lacking, most Basics }

func (s *shortfalls) count(free Basics, want *Basics) {
	for k, amount := range want {
		if amount > 0 && free[k] < amount {
			s.lacking[k], s.most[k] = s.lacking[k]+1, max(s.most[k], free[k])
		}
	}
}

// describeMisfit finds what keeps an allocation off the nodes that match it: the
// resource that most of them lack.
func (p *placement) describeMisfit(stage StageNeeds, u unit, siblings []int) *Misfit {
	failed := &Misfit{needs: p.Needs, stage: stage.Name, demand: u.Demand, first: len(p.portions) == 0}
	if p.SkipDetails {
		return failed
	}
	lacking, want, most := map[resource]int{}, amounts{}, amounts{}
	var basic shortfalls
	isBasic := len(u.Ports)+len(u.Devices)+len(u.mounts)+u.Cores == 0
	for _, i := range p.Matcher.Match(u.Demand).Nodes {
		if u.DistinctHosts && slices.Contains(siblings, i) {
			continue
		}
		n := &p.Nodes[i]
		if isBasic && !p.hasLoanOn(stage, i) {
			basic.count(n.freeBasics(), &u.least)
			continue
		}
		whole := u.AmountsOn(n)
		for r, extra := range p.beyondLoans(stage, i, whole) {
			if free := n.Free(r); free < extra {
				lacking[r]++
				want[r], most[r] = whole[r], max(most[r], free+whole[r]-extra)
			}
		}
	}
	for k, r := range basicResources {
		if basic.lacking[k] > 0 {
			lacking[r], want[r], most[r] = lacking[r]+int(basic.lacking[k]), u.plain[r], max(most[r], int(basic.most[k]))
		}
	}
	for r := range lacking {
		// Memory is what people size by, and it sorts after the other amounts. A port
		// or a volume, for which no other room would do, sorts after memory.
		if cmp.Or(cmp.Compare(lacking[r], lacking[failed.short]), cmp.Compare(r, failed.short)) > 0 {
			failed.short, failed.want, failed.most = r, want[r], most[r]
		}
	}
	return failed
}
