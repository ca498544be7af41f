package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/wire"
)

// These keep the work for one request, and for one change to the teams, small.
const mostTeams, mostMembers, mostPatterns, deepest = 500, 5000, 500, 8

// Tree is a set of teams that can be honoured. It never changes.
type Tree struct {
	// Teams is as they were defined, which the default team need not be.
	Teams  map[string]wire.Team
	root   *team
	byName map[string]*team
	// pools are the node pools that teams name.
	pools []string
}

type team struct {
	name, pool string
	parent     *team
	children   []*team
	weight     float64
	// guaranteed is its own or, for a resource that it does not name, the sum of its children's.
	guaranteed, limit Amounts
	// reserved is guaranteed, with each node pool's part counted for the whole cluster too.
	// passedOn is the sum of its children's.
	reserved, passedOn Amounts
}

// Fault is why a set of teams could never be honoured.
type Fault struct{ Field, Message string }

func (f *Fault) Error() string { return f.Field + ": " + f.Message }

func fault(field, format string, args ...any) error {
	return &Fault{field, fmt.Sprintf(format, args...)}
}

// NewTree returns nil if there are no teams. Its error is a *Fault.
func NewTree(teams map[string]wire.Team) (*Tree, error) {
	if len(teams) == 0 {
		return nil, nil
	}
	if len(teams) > mostTeams {
		return nil, fault("name", "there may be at most %d teams", mostTeams)
	}
	t := &Tree{Teams: teams, root: &team{}, byName: map[string]*team{wire.DefaultTeam: {name: wire.DefaultTeam}}}
	for name := range teams {
		t.byName[name] = &team{name: name}
	}
	for _, name := range t.Names() {
		if err := t.link(t.byName[name]); err != nil {
			return nil, err
		}
	}
	if err := t.checkMembers(); err != nil {
		return nil, err
	}
	if err := t.complete(t.root); err != nil {
		return nil, err
	}
	return t, nil
}

// Names lists the teams in order, the default one included.
func (t *Tree) Names() []string { return slices.Sorted(maps.Keys(t.byName)) }

func (t *Tree) link(child *team) error {
	path := []string{child.name}
	for name := t.Teams[child.name].Parent; name != ""; name = t.Teams[name].Parent {
		switch {
		case t.byName[name] == nil:
			return fault("parent", "team %s would be under %q, and there is no such team", path[len(path)-1], name)
		case slices.Contains(path, name):
			return fault("parent", "the teams would form a loop: %s", strings.Join(append(path, name), " is under "))
		}
		path = append(path, name)
	}
	if len(path) > deepest {
		return fault("parent", "team %s would be more than %d teams deep", child.name, deepest)
	}
	child.parent = cmp.Or(t.byName[t.Teams[child.name].Parent], t.root)
	child.parent.children = append(child.parent.children, child)
	return nil
}

func (t *Tree) checkMembers() error {
	teamOf, patterns := map[[2]string]string{}, 0
	for _, name := range t.Names() {
		for i, list := range [][]string{t.Teams[name].Members, t.Teams[name].Groups} {
			field := []string{"members", "groups"}[i]
			for _, entry := range list {
				if entry == "" || len(entry) > 255 || strings.TrimSpace(entry) != entry {
					return fault(field, "expected 1 to 255 bytes with no space at either end, not %.70q", entry)
				}
				if other := cmp.Or(teamOf[[2]string{field, entry}], name); other != name {
					return fault(field, "%q would be in both team %s and team %s", entry, other, name)
				}
				teamOf[[2]string{field, entry}] = name
				patterns += min(strings.Count(entry, "*"), 1)
			}
		}
	}
	if len(teamOf) > mostMembers || patterns > mostPatterns {
		return fault("members", "all teams together may have %d members and groups, of which %d patterns; use a group or a wider pattern", mostMembers, mostPatterns)
	}
	return nil
}

// complete works out the amounts of a team and of those below it, and checks them.
func (t *Tree) complete(m *team) error {
	if m.parent != nil {
		if err := t.define(m); err != nil {
			return err
		}
	}
	below := Amounts{}
	m.passedOn = Amounts{}
	for _, child := range m.children {
		if err := t.complete(child); err != nil {
			return err
		}
		below.add(child.guaranteed, 1)
		m.passedOn.add(child.reserved, 1)
	}
	if m.parent == nil {
		return nil
	}
	for _, key := range m.guaranteed.SortedKeys() {
		if m.passedOn[key] > m.guaranteed[key] {
			return fault("guaranteed", "the teams under their parent %s would be guaranteed %d %s, and it is guaranteed only %d",
				m.name, m.passedOn[key], key.unit(), m.guaranteed[key])
		}
	}
	m.reserved = maps.Clone(m.passedOn)
	for key, n := range m.guaranteed {
		m.reserved[Key{Resource: key.Resource}] += n - m.passedOn[key]
		m.reserved[key] = n
	}
	for key, n := range below {
		if _, named := m.guaranteed[Key{m.pool, key.Resource}]; !named {
			m.guaranteed[key] = n
		}
	}
	maps.DeleteFunc(m.guaranteed, func(_ Key, n int) bool { return n == 0 })
	return m.checkLimit()
}

func (t *Tree) define(m *team) error {
	def := t.Teams[m.name]
	m.pool, m.weight = cmp.Or(def.NodePool, m.parent.pool), cmp.Or(def.Weight, 1)
	switch {
	case m.pool == anyPool:
		return fault("node_pool", "leave it out to count every node pool")
	case m.parent.pool != "" && m.pool != m.parent.pool:
		return fault("node_pool", "team %s would be for node pool %q, and its parent %s for %q", m.name, m.pool, m.parent.name, m.parent.pool)
	case m.pool != "" && !slices.Contains(t.pools, m.pool):
		t.pools = append(t.pools, m.pool)
	}
	for field, devices := range map[string]map[string]int{"guaranteed.devices": def.Guaranteed.Devices, "limit.devices": def.Limit.Devices} {
		for name, n := range devices {
			if name == "" || len(name) > 63 || strings.ContainsAny(name, "/ \n") {
				return fault(field, "devices are counted by type, such as gpu, and not as %.70q", name)
			}
			if n < 0 || n > 1e9 {
				return fault(field, "expected 0 to 1000000000 of %s, not %d", name, n)
			}
		}
	}
	m.guaranteed, m.limit = amountsOf(def.Guaranteed, m.pool), amountsOf(def.Limit, m.pool)
	return nil
}

func (m *team) checkLimit() error {
	for _, key := range m.limit.SortedKeys() {
		if m.reserved[key] > m.limit[key] {
			return fault("limit", "team %s and those under it would be guaranteed %d %s, over its limit of %d", m.name, m.reserved[key], key.unit(), m.limit[key])
		}
	}
	return nil
}
