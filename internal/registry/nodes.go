package registry

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/registry/query"
)

const (
	// recentFor is how long Recent may reuse an answer.
	recentFor = time.Second
	// recheckEvery catches "fresh" and "valid", which lapse with no change.
	recheckEvery = time.Second
	// followFor bounds how long a requirement that nobody waits for is followed.
	followFor   = 10 * time.Minute
	recentLimit = 1024
)

// statusPath has an entry below it for every node, and for nothing else.
const statusPath = NomadRoot + "/status"

// Nodes answers which Nomad nodes meet a requirement. It reads shared keys
// only, so nothing that a client writes can steer placement.
type Nodes struct {
	store  *Store
	recent *lru.Cache[string, answer]

	mu       sync.Mutex
	followed map[string]answer
}

type answer struct {
	nodes []string
	at    time.Time
}

// NewNodes returns the nodes of a registry.
func NewNodes(store *Store) *Nodes {
	recent, _ := lru.New[string, answer](recentLimit) // fails only for a size below one
	return &Nodes{store: store, recent: recent, followed: map[string]answer{}}
}

// Matching returns the IDs, in order, of the nodes that meet the requirement
// and are not down.
func (n *Nodes) Matching(ctx context.Context, requirement string) ([]string, error) {
	expr, err := query.Parse(requirement)
	if err != nil {
		return nil, invalid("query", "%v", err)
	}
	alive := query.And{query.Term{Path: statusPath}, query.Not{Operand: query.Term{Path: statusPath + "/down"}}}
	page, err := n.store.Find(ctx, append(alive, expr), FindOptions{})
	if err != nil {
		return nil, err
	}
	nodes := make([]string, len(page.Items))
	for i, match := range page.Items {
		nodes[i] = match.Key
	}
	n.recent.Add(requirement, answer{nodes: nodes, at: time.Now()})
	return slices.Clone(nodes), nil
}

// Recent is Matching for the many running stages that keep asking the same.
func (n *Nodes) Recent(ctx context.Context, requirement string) ([]string, error) {
	if known, ok := n.recent.Get(requirement); ok && time.Since(known.at) < recentFor {
		return slices.Clone(known.nodes), nil
	}
	return n.Matching(ctx, requirement)
}

// Follow is Matching for a caller that keeps the answer: Run says when it no
// longer holds.
func (n *Nodes) Follow(ctx context.Context, requirement string) ([]string, error) {
	nodes, err := n.Matching(ctx, requirement)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	given, ok := n.followed[requirement]
	switch {
	case !ok:
		n.followed[requirement] = answer{nodes: slices.Clone(nodes), at: time.Now()}
	case !slices.Equal(given.nodes, nodes):
		n.followed[requirement] = answer{} // two answers are out, so one is stale whatever comes next
	}
	return nodes, nil
}

// Run calls stale whenever an answer of Follow has changed, and then forgets
// them all: the caller is to drop what it kept and ask again. Changes that
// alter no answer, as most do not, disturb nobody.
func (n *Nodes) Run(ctx context.Context, stale func()) {
	for {
		changed := n.store.nextChange()
		if n.runOnce(ctx) {
			stale()
		}
		// The first wait makes a burst of changes cost one check.
		if !wait.For(ctx, tick) || !wait.Or(ctx, recheckEvery-tick, changed) {
			return
		}
	}
}

func (n *Nodes) runOnce(ctx context.Context) (stale bool) {
	n.mu.Lock()
	followed := maps.Clone(n.followed)
	n.mu.Unlock()
	for requirement, given := range followed {
		nodes, err := n.Matching(ctx, requirement)
		if err != nil {
			return false // an outage, which Store.Run reports; the next round tries again
		}
		if !slices.Equal(nodes, given.nodes) || time.Since(given.at) > followFor {
			n.mu.Lock()
			clear(n.followed)
			n.mu.Unlock()
			return true
		}
	}
	return false
}
