package admit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// foreseeEvery is how often the ends of all environments are worked out again, at most.
const foreseeEvery = time.Second

// errNoCluster marks an error in reading Nomad's side.
var errNoCluster = fmt.Errorf("Nomad's capacity is %w", ErrUnavailable)

// census is a replica's one model, with what feeds it. Whoever uses it holds its
// lock, and first has it brought up to date.
type census struct {
	sync.Mutex
	*capacity.Model
	environments backstage.Follower[queue.Environment]
	// doubted names the environments to read again, whether or not they are logged as changed.
	doubted  []string
	observed queue.Observed
	// outdated is set while observed may not be as new as the model.
	outdated bool
	foreseen time.Time
	// teams is nil if there are none.
	teams        *quota.Tree
	teamsVersion string
}

// updateCensus reads what has changed. Nomad's side is read after Redis's, so that an
// environment which is no longer being built has its allocations counted.
func (a *Admitter) updateCensus(ctx context.Context, now time.Time) error {
	c := a.census
	update, err := c.environments.Read(ctx, c.doubted...)
	if err != nil {
		return fmt.Errorf("read the environments: %w", err)
	}
	c.doubted = nil
	for _, id := range update.Gone {
		c.DropEnvironment(id)
	}
	for _, from := range update.Changed {
		e := a.environmentOf(ctx, from)
		e.Foresee(c.observed, now)
		c.PutEnvironment(e)
	}
	if c.outdated = c.outdated || len(update.Gone)+len(update.Changed) > 0; c.outdated {
		observed, err := a.queue.Observed(ctx)
		if err != nil {
			return fmt.Errorf("read the environments' usual times: %w", err)
		}
		c.observed, c.outdated = observed, false
	}
	cluster, err := a.cluster.ReadCluster()
	if err != nil {
		return fmt.Errorf("%w: %w", errNoCluster, err)
	}
	c.UpdateCluster(cluster)
	c.Settle()
	if now.Sub(c.foreseen).Abs() >= foreseeEvery {
		c.foreseeAll(now)
	}
	return nil
}

// doubt takes the lock.
func (c *census) doubt(environment string) {
	c.Lock()
	defer c.Unlock()
	c.doubted = append(c.doubted, environment)
}

func (c *census) foreseeAll(now time.Time) {
	for _, t := range c.Tenants {
		t.Foresee(c.observed, now)
	}
	c.foreseen = now
}

// learnMounts finds out who holds the volumes that the needs, or a tenant, may have to wait for.
func (a *Admitter) learnMounts(ctx context.Context, needs ...capacity.Footprint) error {
	c := a.census
	for _, t := range c.Tenants {
		if t.AwaitsVolume {
			needs = append(needs, t.Needs)
		}
	}
	if !anyAwaitsVolume(needs) {
		return nil
	}
	mounted, err := a.mounts.find(ctx, c.WithVolumes(), needs...)
	c.LearnMounts(mounted)
	c.Settle()
	return err
}

func anyAwaitsVolume(needs []capacity.Footprint) bool {
	return slices.ContainsFunc(needs, capacity.Footprint.AwaitsVolume)
}

// pauseAfter returns how long to wait before repeating work that began at the
// given time and has just ended, so that it takes about a fortieth of the time.
func pauseAfter(began time.Time, least time.Duration) time.Duration {
	return min(max(40*time.Since(began), least), 20*time.Second)
}

// environmentOf gives an environment in the cycle's terms.
func (a *Admitter) environmentOf(ctx context.Context, from queue.Environment) capacity.Environment {
	e := capacity.Environment{
		ID: from.ID, Request: from.Request, Owner: from.Owner, Template: from.Template, Pins: from.Pins, Shape: from.Shape,
		Admitted: from.AdmittedAt, Finished: from.Finished, Pending: from.Pending, PendingSince: from.PendingSince, Warm: from.Warm,
		Claimed: from.State == queue.Claimed, Stopping: from.State == queue.Stopping,
		Starting: from.State == queue.Starting && from.Request != "" && !from.Running,
		// A warm member still has to run the stages that depend on who takes it.
		Building: from.Building || from.Request == "",
		Timing:   capacity.Timing{State: from.State, Claimed: from.ClaimedAt, Expires: from.ExpiresAt, Stopped: from.StoppedAt},
	}
	if from.Request == "" {
		e.Pool = from.Pool()
	}
	if e.Building {
		e.Needs = a.footprintOf(ctx, from)
	} else if e.Claimed && capacity.ListsVolumes(from.Needs) {
		// Its volumes stay its own between one allocation and the next.
		e.Needs, e.Building = a.footprintOf(ctx, from).VolumeHolders(), true
	}
	if err := a.pinTenant(ctx, &e, &e.Needs); err != nil {
		a.census.doubted = append(a.census.doubted, e.ID)
	}
	e.AwaitsVolume = e.Needs.AwaitsVolume()
	if e.Timing.Batch = !e.Claimed && a.footprintOf(ctx, from).IsBatch(); !e.Timing.Batch {
		e.Timing.Lease = capacity.Lease{TTL: from.TTL, Idle: from.Idle, Max: from.Max}
	} else if template, err := a.templates.Pinned(ctx, from.Pins); err == nil {
		e.Timing.Lease, e.Timing.Claimed = capacity.Lease{Max: duration.Tighter(from.TimeLimit, template.Lease.TimeLimit)}, from.RanAt
	}
	a.addShare(ctx, &e, &from)
	return e
}

// addShare says what an environment counts as for its team, and whether it can be displaced.
func (a *Admitter) addShare(ctx context.Context, e *capacity.Environment, from *queue.Environment) {
	share := backstage.ShareOf(from)
	e.Line, e.Priority, e.Shared, e.DisplacedFor, e.DisplacedAt = share.Line, share.Priority, share.Shared, share.DisplacedFor, share.DisplacedAt
	if template, err := a.templates.Pinned(ctx, from.Pins); err == nil && e.Request != "" {
		e.Grace, e.Preemptible = backstage.GraceOf(template)
	}
	if e.Line != "" || e.Preemptible || e.Request == "" {
		e.Charge = a.footprintOf(ctx, *from).Charge(from.Finished)
	}
}

type footprintKey struct{ pins, needs string }

func (a *Admitter) footprintOf(ctx context.Context, e queue.Environment) capacity.Footprint {
	key := footprintKey{e.Pins, string(e.Needs)}
	if f, ok := a.footprints.Get(key); ok {
		return f
	}
	demands, avoid, err := capacity.DecodeNeeds(e.Needs)
	if err != nil {
		a.log.Error("only what an environment holds is counted", "environment", e.ID, "error", err)
	}
	graph, err := a.graphOf(ctx, e.Pins)
	f := capacity.FootprintOf(graph, capacity.ResolveVolumes(demands, a.cluster.Namespace())) // without a graph, no stage inherits room: it errs on the safe side
	f.Avoid = avoid
	if err == nil {
		a.footprints.Add(key, f)
	}
	return f
}

func (a *Admitter) graphOf(ctx context.Context, pins string) ([]*templates.Stage, error) {
	template, err := a.templates.Pinned(ctx, pins)
	if err != nil {
		return nil, err
	}
	return template.Stages, nil
}
