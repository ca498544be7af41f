package admit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usherq/usher/jobs"
)

// holding is an allocation that exists.
type holding struct {
	claim
	group string
}

// building is an environment as placement sees it. For a request that is
// still waiting, only needs is set.
type building struct {
	needs footprint
	held  []holding
	// over lists the stages that will ask for nothing more.
	over []string
	// quiet saves working out which resource a misfit lacks.
	quiet bool
}

// misfit is the first allocation of a request for which no node had room.
type misfit struct {
	stage  string
	demand *jobs.Demand
	// first is set if no other allocation of the request had been placed.
	first bool
	// short is the resource that was lacking, want how much of it was needed,
	// and most the largest amount that a matching node had free. Short is
	// empty if no node matches, or if distinct_hosts ruled out those that do.
	short      resource
	want, most int
}

// place simulates Nomad's bin-packing for what b needs and does not yet hold,
// and leaves the room as it was. If all of it fits, misfit is nil; otherwise
// the claims are those made up to the misfit.
func (r *room) place(b building) ([]claim, *misfit) {
	claims, failed := r.placeInOrder(b, b.needs.stages)
	if failed == nil || failed.first || len(b.needs.stages) < 2 {
		return claims, failed
	}
	// An earlier stage may have taken the only node that suits a later one.
	// Nomad breaks ties at random, so it may well do better.
	stages := slices.Clone(b.needs.stages)
	if at := slices.IndexFunc(stages, func(s stageNeeds) bool { return s.name == failed.stage }); at > 0 {
		stages[0], stages[at] = stages[at], stages[0]
		if other, failedAgain := r.placeInOrder(b, stages); failedAgain == nil {
			return other, nil
		}
	}
	return claims, failed
}

// placement is the state of one try at placing an environment.
type placement struct {
	*room
	building
	claims []claim
	// unmatched are the holdings that no group has yet been found to own.
	unmatched []holding
	// lent is, by batch stage, the room that its descendants may take over.
	lent map[string][]claim
}

func (r *room) placeInOrder(b building, stages []stageNeeds) ([]claim, *misfit) {
	p := placement{room: r, building: b, unmatched: slices.Clone(b.held)}
	defer func() { r.give(p.claims...) }()
	for _, stage := range stages {
		if slices.Contains(b.over, stage.name) {
			continue
		}
		if failed := p.placeStage(stage); failed != nil {
			return p.claims, failed
		}
	}
	return p.claims, nil
}

func (p *placement) placeStage(stage stageNeeds) *misfit {
	var ofStage []int // the node of each allocation so far
	for g := range stage.groups {
		u := unitOf(&stage.groups[g])
		first := len(ofStage)
		for range u.Count {
			apartFrom := ofStage[first:]
			if u.DistinctInJob {
				apartFrom = ofStage
			}
			c, failed := p.placeUnit(stage, u, apartFrom)
			if failed != nil {
				return failed
			}
			ofStage = append(ofStage, c.node)
			p.lend(stage, c)
		}
	}
	return nil
}

// placeUnit finds the allocation among those that exist, or else claims room
// for it. It returns all that the allocation takes.
func (p *placement) placeUnit(stage stageNeeds, u unit, siblings []int) (claim, *misfit) {
	if h, ok := p.adopt(u); ok {
		return h, nil
	}
	best, bestScore := -1, 0.0
	for _, i := range p.matcher.match(u.Demand).nodes {
		n := p.nodes[i]
		extra := p.beyondLoans(stage, i, u.on(n))
		if !n.fits(extra) || u.DistinctHosts && slices.Contains(siblings, i) {
			continue
		}
		if score := p.score(i, u, extra, siblings); best < 0 || score > bestScore {
			best, bestScore = i, score
		}
	}
	if best < 0 {
		return claim{}, p.explain(stage, u, siblings)
	}
	whole := u.on(p.nodes[best])
	p.claim(claim{best, p.borrow(stage, best, whole)})
	return claim{best, whole}, nil
}

func (p *placement) claim(c claim) {
	p.claims = append(p.claims, c)
	p.take(c)
}

// adopt matches the allocation with one that exists. A group's name can recur
// in the environment's other jobs, so amounts decide first. One that matches
// by name alone is being resized, and needs the difference where it is.
func (p *placement) adopt(u unit) (claim, bool) {
	at := slices.IndexFunc(p.unmatched, func(h holding) bool { return h.group == u.Group && p.sameSize(h, u) })
	if at < 0 {
		at = slices.IndexFunc(p.unmatched, func(h holding) bool {
			n := p.nodes[h.node]
			return h.group == u.Group && !p.wanted(h) && n.fits(u.on(n).beyond(h.amounts))
		})
	}
	if at < 0 {
		return claim{}, false
	}
	h := p.unmatched[at]
	p.unmatched = slices.Delete(p.unmatched, at, at+1)
	if !p.sameSize(h, u) {
		p.claim(claim{h.node, u.on(p.nodes[h.node]).beyond(h.amounts)})
	}
	return h.claim, true
}

func (p *placement) sameSize(h holding, u unit) bool {
	return h.amounts[memory] == u.MemoryMB && h.amounts[cores] == u.Cores && (u.Cores > 0 || h.amounts[cpu] == u.CPU)
}

// wanted reports whether the holding is exactly what some group needs.
func (p *placement) wanted(h holding) bool {
	return slices.ContainsFunc(p.needs.stages, func(s stageNeeds) bool {
		return slices.ContainsFunc(s.groups, func(d jobs.Demand) bool { return d.Group == h.group && p.sameSize(h, unit{Demand: &d}) })
	})
}

// score ranks a node as Nomad does: the fuller the better, but a group is
// spread out, and an affinity against the node outweighs both.
func (p *placement) score(i int, u unit, extra amounts, siblings []int) float64 {
	score := p.nodes[i].fullness(extra)
	collisions := 0
	for _, sibling := range siblings {
		if sibling == i {
			collisions++
		}
	}
	if collisions > 0 {
		score = (score - float64(collisions+1)/float64(u.Count)) / 2
	}
	if slices.Contains(p.needs.avoid, p.nodes[i].ID) {
		score -= 2
	}
	return score
}

func (p *placement) lend(stage stageNeeds, c claim) {
	if !stage.batch() {
		return
	}
	if p.lent == nil {
		p.lent = map[string][]claim{}
	}
	p.lent[stage.name] = append(p.lent[stage.name], claim{c.node, maps.Clone(c.amounts)})
}

// beyondLoans is the part of a that the stage's batch ancestors do not leave
// to it on the node.
func (p *placement) beyondLoans(stage stageNeeds, node int, a amounts) amounts {
	for _, ancestor := range stage.after {
		for _, loan := range p.lent[ancestor] {
			if loan.node == node {
				a = a.beyond(loan.amounts)
			}
		}
	}
	return a
}

// borrow is beyondLoans, and uses the loans up.
func (p *placement) borrow(stage stageNeeds, node int, a amounts) amounts {
	for _, ancestor := range stage.after {
		for i, loan := range p.lent[ancestor] {
			if loan.node == node {
				a, p.lent[ancestor][i].amounts = a.beyond(loan.amounts), loan.amounts.beyond(a)
			}
		}
	}
	return a
}

// explain finds what keeps an allocation off the nodes that match it: the
// resource that most of them lack.
func (p *placement) explain(stage stageNeeds, u unit, siblings []int) *misfit {
	failed := &misfit{stage: stage.name, demand: u.Demand, first: len(p.claims) == 0}
	if p.quiet {
		return failed
	}
	lacking, want, most := map[resource]int{}, amounts{}, amounts{}
	for _, i := range p.matcher.match(u.Demand).nodes {
		if u.DistinctHosts && slices.Contains(siblings, i) {
			continue
		}
		n := p.nodes[i]
		whole := u.on(n)
		for r, extra := range p.beyondLoans(stage, i, whole) {
			if free := n.free(r); free < extra {
				lacking[r]++
				want[r], most[r] = whole[r], max(most[r], free+whole[r]-extra)
			}
		}
	}
	for r := range lacking {
		// Memory is what people size by, and it sorts after the other amounts.
		if cmp.Or(cmp.Compare(lacking[r], lacking[failed.short]), cmp.Compare(r, failed.short)) > 0 {
			failed.short, failed.want, failed.most = r, want[r], most[r]
		}
	}
	return failed
}
