package admit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// census is every environment. Reading it takes time in proportion to their
// number, so a cycle makes do with a recent one, brought up to date with the
// environments that are being built.
type census struct {
	byID     map[string]queue.Environment
	observed queue.Observed
	// due is when it may be read again without taking much of Redis's time.
	due time.Time
}

func (a *Admitter) takeCensus(ctx context.Context) (*census, error) {
	began := time.Now()
	all, err := a.queue.Environments(ctx)
	if err != nil {
		return nil, err
	}
	c := &census{byID: make(map[string]queue.Environment, len(all))}
	for _, e := range all {
		c.byID[e.ID] = e
	}
	c.observed, err = a.queue.Observed(ctx)
	c.due = time.Now().Add(restAfter(began, 20*time.Millisecond))
	return c, err
}

// restAfter is how long to leave a chore that began at the given time, so that
// it takes a twentieth of the time at most.
func restAfter(began time.Time, least time.Duration) time.Duration {
	return min(max(20*time.Since(began), least), 10*time.Second)
}

// update takes in the environments that are being built now.
func (c *census) update(building []queue.Environment) {
	for id, e := range c.byID {
		if e.Building {
			e.Building, e.Pending = false, ""
			c.byID[id] = e
		}
	}
	for _, e := range building {
		c.byID[e.ID] = e
	}
}

func (c *census) warm() int {
	n := 0
	for _, e := range c.byID {
		if e.Warm {
			n++
		}
	}
	return n
}

// environmentsOf gives the census in the cycle's terms, oldest first.
func (a *Admitter) environmentsOf(ctx context.Context, c *census, now time.Time) []environment {
	sorted := slices.SortedFunc(maps.Values(c.byID), func(x, y queue.Environment) int {
		return cmp.Or(x.Admitted.Compare(y.Admitted), cmp.Compare(x.ID, y.ID))
	})
	environments := make([]environment, len(sorted))
	for i, from := range sorted {
		e := environment{
			id: from.ID, request: from.Request, owner: from.Owner, template: from.Template, pins: from.Pins, shape: from.Shape,
			over: from.Finished, claimed: from.State == queue.Claimed, stopping: from.State == queue.Stopping,
			pending: from.Pending, pendingSince: from.PendingSince, ends: expectedEnd(from, c.observed, now), warm: from.Warm,
			// A warm member still has to run the stages that depend on who takes it.
			building: from.Building || from.Request == "",
		}
		if from.Request == "" {
			e.pool = from.Pool()
		}
		if e.building {
			e.needs = a.footprintOf(ctx, from)
		}
		environments[i] = e
	}
	return environments
}

type footprintKey struct{ pins, needs string }

func (a *Admitter) footprintOf(ctx context.Context, e queue.Environment) footprint {
	key := footprintKey{e.Pins, string(e.Needs)}
	if f, ok := a.footprints.Get(key); ok {
		return f
	}
	demands, avoid, err := decodeNeeds(e.Needs)
	if err != nil {
		a.log.Error("only what an environment holds is counted", "environment", e.ID, "error", err)
	}
	graph, err := a.graphOf(ctx, e.Pins)
	f := footprintOf(graph, demands) // without a graph, no stage inherits room: it errs on the safe side
	if f.avoid = avoid; err == nil {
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
