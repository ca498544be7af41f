// Package mirror fills the registry from Nomad and from the waiting list.
//
// It is level-triggered: each pass works out what the registry should hold and
// writes the keys that differ from what it last wrote. Once a minute it trusts
// nothing that it remembers, which repairs whatever was missed or lost.
package mirror

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

const (
	// rest between passes makes a burst of changes cost one.
	rest        = 500 * time.Millisecond
	repairEvery = time.Minute
)

// Nomad is the shared view of the cluster. It is a *jobs.Client.
type Nomad interface {
	Cluster() (jobs.Cluster, error)
	OnCapacity(wake func()) (cancel func())
}

// Options are all required.
type Options struct {
	Store  *registry.Store
	Queue  *queue.Queue
	Nomad  Nomad
	Logger *slog.Logger
}

// Run fills the registry whenever this replica is the one to, until ctx ends.
func Run(ctx context.Context, options Options) {
	options.Queue.Lead(ctx, "registry", func(ctx context.Context) { newMirror(options).run(ctx) })
}

// mirror is one replica's term.
type mirror struct {
	Options
	wake wait.Signal

	nodes, environments section
	requests            map[string]live
	// cluster is the last that was known, so that an outage of Nomad removes nothing.
	cluster jobs.Cluster

	mu      sync.Mutex
	touched map[string]bool // the requests to read again
}

func newMirror(options Options) *mirror {
	return &mirror{
		Options: options, wake: wait.NewSignal(),
		nodes:        section{store: options.Store, roots: []string{registry.NomadRoot}},
		environments: section{store: options.Store, roots: []string{registry.UsherRoot, "owner"}},
		requests:     map[string]live{}, touched: map[string]bool{},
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
	for failing := false; wait.Or(ctx, time.Until(repaired.Add(repairEvery)), m.wake); wait.For(ctx, rest) {
		repair := time.Since(repaired) >= repairEvery
		err := m.runOnce(ctx, repair)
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

func (m *mirror) runOnce(ctx context.Context, repair bool) error {
	if repair {
		if err := errors.Join(m.nodes.survey(ctx), m.environments.survey(ctx), m.touchAll(ctx)); err != nil {
			return err
		}
	}
	if cluster, err := m.Nomad.Cluster(); err == nil {
		m.cluster = cluster
		if err := m.nodes.sync(ctx, nodeFacts(cluster)); err != nil {
			return err
		}
	}
	if err := m.readTouched(ctx); err != nil {
		return err
	}
	return m.environments.sync(ctx, environmentFacts(m.requests, m.cluster))
}
