package capacity

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/jobs"
)

// mostSitings is how many choices of nodes for its new volumes one placement tries.
const mostSitings = 16

// Refs lists the volumes of stages that the needs mount, in order of stage.
func (f Footprint) Refs() (refs []volumeref.Ref) {
	for _, stage := range f.Stages {
		for i := range stage.Groups {
			for source := range stage.Groups[i].HostVolumes {
				if ref, ok := volumeref.Parse(source); ok && !slices.Contains(refs, ref) {
					refs = append(refs, ref)
				}
			}
		}
	}
	slices.SortFunc(refs, func(a, b volumeref.Ref) int { return cmp.Compare(a.String(), b.String()) })
	return refs
}

// NodeOf returns the node that a stage's volume is pinned to, or "".
func (f Footprint) NodeOf(stage string) string {
	for _, ref := range f.Refs() {
		if ref.Stage == stage {
			return ref.Node
		}
	}
	return ""
}

// Pin returns the needs with a stage's volume on a node, and with writers taking turns at its family.
// Either may be empty, which leaves that as it is.
func (f Footprint) Pin(stage, node, family string) Footprint {
	f.Stages = slices.Clone(f.Stages)
	for s := range f.Stages {
		groups := slices.Clone(f.Stages[s].Groups)
		for i := range groups {
			if pin(&groups[i], stage, node, family) {
				f.Stages[s].Groups = groups
			}
		}
	}
	return f
}

func pin(d *jobs.Demand, stage, node, family string) bool {
	ref, mounts := refIn(d, stage)
	if !mounts {
		return false
	}
	writable := d.HostVolumes[ref.String()]
	d.HostVolumes, d.Volumes = maps.Clone(d.HostVolumes), slices.Clone(d.Volumes)
	delete(d.HostVolumes, ref.String())
	ref.Node = cmp.Or(node, ref.Node)
	d.HostVolumes[ref.String()] = writable
	for i, v := range d.Volumes {
		if other, ok := volumeref.Parse(v.Source); ok && other.Stage == stage {
			d.Volumes[i].Source = cmp.Or(family, v.Source)
		}
	}
	return true
}

func refIn(d *jobs.Demand, stage string) (volumeref.Ref, bool) {
	for source := range d.HostVolumes {
		if ref, ok := volumeref.Parse(source); ok && ref.Stage == stage {
			return ref, true
		}
	}
	return volumeref.Ref{}, false
}

// Site is Place that also returns the needs with a node for each volume that had none,
// since all that mount one must run there.
func (r *Room) Site(b Candidate) (Footprint, []Portion, *Misfit) {
	tries := mostSitings
	return r.site(b, b.Needs.Refs(), &tries)
}

func (r *Room) site(b Candidate, refs []volumeref.Ref, tries *int) (Footprint, []Portion, *Misfit) {
	at := slices.IndexFunc(refs, func(ref volumeref.Ref) bool { return ref.Node == "" })
	var nodes []int
	if at >= 0 {
		nodes = r.rankSites(b, refs[at].Stage)
	}
	if len(nodes) == 0 {
		*tries--
		portions, failed := r.placeStages(b)
		return b.Needs, portions, failed
	}
	var first *Misfit
	for i := 0; i < len(nodes) && (i == 0 || *tries > 0); i++ {
		pinned := b
		pinned.Needs, pinned.SkipDetails = b.Needs.Pin(refs[at].Stage, r.Nodes[nodes[i]].ID, ""), b.SkipDetails || i > 0
		needs, portions, failed := r.site(pinned, refs[at+1:], tries)
		if failed == nil {
			return needs, portions, nil
		}
		first = cmp.Or(first, failed)
	}
	first.anywhere = true
	return b.Needs, nil, first
}

// rankSites lists the nodes on which a stage's volume is worth trying, or else the one that comes
// nearest. Of those with room it prefers one with few volumes, and not the fullest as Nomad would:
// whatever sleeps leaves its node empty, but can wake nowhere else.
func (r *Room) rankSites(b Candidate, stage string) []int {
	allowed, groups := map[int]int{}, 0
	// A batch may be over before the rest starts, so a node needs room only for either.
	var services Basics
	var batches []Basics
	for _, s := range b.Needs.Stages {
		for g := range s.Groups {
			d := &s.Groups[g]
			if _, mounts := refIn(d, stage); !mounts || slices.Contains(b.finished, s.Name) {
				continue
			}
			groups++
			for _, i := range r.Matcher.Match(d).Nodes {
				allowed[i]++
			}
			if d.Batch {
				batches = append(batches, BasicsOf(d))
			} else {
				services.include(d)
			}
		}
	}
	promising := func(i int) bool {
		holds := slices.ContainsFunc(b.Held, func(h holding) bool { return h.Node == i })
		lacks := func(want Basics) bool { return !r.Nodes[i].hasBasics(&want) }
		return allowed[i] == groups && (holds || !lacks(services) && !slices.ContainsFunc(batches, lacks))
	}
	roomier := func(i, j int) int {
		return cmp.Or(allowed[j]-allowed[i], r.Nodes[j].Free(Memory)-r.Nodes[i].Free(Memory), i-j)
	}
	var nodes []int
	for i := range allowed {
		if promising(i) {
			nodes = append(nodes, i)
		}
	}
	if len(nodes) == 0 && len(allowed) > 0 {
		return []int{slices.MinFunc(slices.Collect(maps.Keys(allowed)), roomier)}
	}
	slices.SortFunc(nodes, func(i, j int) int {
		return cmp.Or(len(r.Nodes[i].HostVolumes)-len(r.Nodes[j].HostVolumes), roomier(i, j))
	})
	return nodes
}

// include adds all of a group's allocations.
func (b *Basics) include(d *jobs.Demand) {
	for k, each := range BasicsOf(d) {
		b[k] = int32(min(int64(b[k])+int64(each)*int64(d.Count), math.MaxInt32))
	}
}

// NodeByID returns nil for a node that is not in the cluster.
func (m *Model) NodeByID(id string) *api.Node {
	if at, known := m.Index[id]; known {
		return m.Room.Nodes[at].Node
	}
	return nil
}

// SiteFor is Site for a tenant that is to have other needs than it was promised.
func (m *Model) SiteFor(t *Tenant, needs Footprint) (Footprint, *Misfit) {
	freed := slices.Concat(m.ListSpare(), t.Promised())
	m.Room.GiveBack(freed...)
	defer m.Room.Take(freed...)
	needs, _, lacks := m.Room.Site(Candidate{Needs: needs, Held: t.Held})
	return needs, lacks
}
