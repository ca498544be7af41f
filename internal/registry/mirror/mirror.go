// Package mirror fills the registry from Nomad and from the waiting list.
//
// Each pass works out what the registry should hold for the nodes and requests that
// have changed, and writes the keys that differ from what it last wrote. Now and then it
// trusts nothing that it remembers, which repairs whatever was missed or lost.
package mirror

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

const (
	// rest between passes makes a burst of changes cost one. After a long pass it is restPerPass
	// times that, so that the registry does not slow the work that it follows.
	rest, longestRest = 500 * time.Millisecond, 5 * time.Second
	restPerPass       = 20
	// A repair comes every minute, or at the pace of one key a second if that is slower.
	repairEvery, repairEach = time.Minute, time.Second
)

// Options are all required.
type Options struct {
	Store  *registry.Store
	Queue  *queue.Queue
	Nomad  *jobs.Client
	Logger *slog.Logger
}

// Run fills the registry whenever this replica is the one to, until ctx ends.
func Run(ctx context.Context, options Options) {
	options.Queue.Lead(ctx, "registry", func(ctx context.Context) { newMirror(options).run(ctx) })
}

type clusterUpdate = backstage.ClusterUpdate[*api.Node, jobs.Holding]

// mirror is one replica's time in the role.
type mirror struct {
	Options
	wake        wait.Signal
	readCluster func() (clusterUpdate, error)

	nodes, environments section
	// cluster is the last that was known, so that an outage of Nomad removes nothing.
	cluster *cluster
	// requests are the live ones by ID, and requestOf gives each environment's.
	requests  map[string]live
	requestOf map[string]string

	mu      sync.Mutex
	touched map[string]bool // the requests that have changed; false for one whose last event was its end
}

func newMirror(options Options) *mirror {
	return &mirror{
		Options: options, wake: wait.NewSignal(), cluster: newCluster(),
		readCluster:  backstage.FollowCluster(options.Nomad).(func() (clusterUpdate, error)),
		nodes:        section{store: options.Store, roots: []string{registry.NomadRoot}},
		environments: section{store: options.Store, roots: []string{registry.UsherRoot, "owner"}},
		requests:     map[string]live{}, requestOf: map[string]string{}, touched: map[string]bool{},
	}
}

func (m *mirror) run(ctx context.Context) {
	defer m.Nomad.OnCapacity(m.wake.Send)()
	var following sync.WaitGroup
	defer following.Wait()
	// Taken before the first listing, so that nothing falls between the two.
	from, err := m.Queue.LastEvent(ctx)
	if err != nil {
		return
	}
	following.Go(func() { m.follow(ctx, from) })

	var repaired time.Time
	untilRepair := func() time.Duration {
		keys := len(m.cluster.nodes) + len(m.requests)
		return time.Until(repaired.Add(max(repairEvery, time.Duration(keys)*repairEach)))
	}
	var pause time.Duration
	for failing := false; wait.Or(ctx, untilRepair(), m.wake); wait.For(ctx, pause) {
		repair, began := untilRepair() <= 0, time.Now()
		err := m.runOnce(ctx, repair)
		pause = min(max(rest, restPerPass*time.Since(began)), longestRest)
		if err != nil && !failing && ctx.Err() == nil {
			m.Logger.WarnContext(ctx, "the registry is falling behind", "error", err)
		}
		if failing = err != nil; failing {
			repaired = time.Time{}
		} else if repair {
			repaired = time.Now()
		}
	}
}

// runOnce forgets what has changed even if it fails, so the next must then be a repair.
func (m *mirror) runOnce(ctx context.Context, repair bool) error {
	wanted := map[registry.Subject]facts{}
	if repair {
		if err := errors.Join(m.nodes.survey(ctx), m.environments.survey(ctx), m.touchAll(ctx)); err != nil {
			return err
		}
		m.cluster.touchAll(m.nodes.written)
		wanted = maps.Clone(m.environments.written) // With no facts, each goes unless it is found to be live.
	}
	if update, err := m.readCluster(); err == nil {
		m.cluster.apply(update)
		if err := m.nodes.sync(ctx, m.cluster.takeNodeFacts()); err != nil {
			return err
		}
	}
	if err := m.readTouched(ctx, wanted); err != nil {
		return err
	}
	for _, environment := range m.cluster.takeEnvironments() {
		if request, known := m.requests[m.requestOf[environment]]; known {
			wanted[request.subject] = m.factsOf(request)
		}
	}
	return m.environments.sync(ctx, wanted)
}
