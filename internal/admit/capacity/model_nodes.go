package capacity

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// setNodes counts again only the allocations of the nodes that have changed.
func (m *Model) setNodes(sources []*api.Node) {
	m.Version, m.sources, m.reshuffle = m.Version+1, sources, true
	for _, t := range m.Tenants {
		if t.Building {
			m.unsettle(t)
		}
	}
	if len(m.Room.Nodes) > 2*len(sources) { // most are gaps
		for id := range m.Index {
			m.countNode(id, -1)
		}
		m.forgetNodes()
	}

	before := m.Room.Matcher.nodes
	now := &matcher{nodes: make([]*api.Node, len(before)), count: len(sources)}
	for _, source := range sources {
		at, known := m.Index[source.ID]
		if !known {
			at, now.nodes = len(now.nodes), append(now.nodes, nil)
		}
		if now.nodes[at] = source; !known || before[at] != source {
			m.putNode(at, source)
		}
	}
	for at, source := range before {
		if source != nil && now.nodes[at] == nil {
			m.countNode(source.ID, -1)
			delete(m.Index, source.ID)
		}
	}
	m.Room.Matcher, m.Foreign.Matcher, m.Empty.Matcher = now, now, now
}

func (m *Model) putNode(at int, source *api.Node) {
	m.countNode(source.ID, -1)
	for _, r := range []*Room{m.Room, m.Foreign, m.Empty} {
		n := NewNode(source)
		if n.everywhere = r.everywhere; at == len(r.Nodes) {
			r.Nodes = slices.Grow(r.Nodes, 1)[:at+1]
		}
		r.Nodes[at] = *n
	}
	m.Index[source.ID] = at
	m.countNode(source.ID, 1)
}

func (m *Model) countNode(id string, sign int) {
	for _, allocation := range m.onNode[id] {
		m.count(m.allocations[allocation], sign)
	}
}

func (m *Model) forgetNodes() {
	newRoom := func() *Room { return &Room{everywhere: &usage{}, Matcher: &matcher{}} }
	m.Room, m.Foreign, m.Empty, m.Index = newRoom(), newRoom(), newRoom(), map[string]int{}
}
