package admit

import (
	"cmp"
	"context"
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

// update takes in the environments that are being built now. It returns the
// members that are not among them, and not known to be warm or stopping either.
func (c *census) update(building []queue.Environment) []string {
	var cold []string
	for id, e := range c.byID {
		if e.Building {
			e.Building, e.Pending = false, ""
			c.byID[id] = e
		}
		if e.Request == "" && !e.Warm && e.State != queue.Stopping {
			cold = append(cold, id)
		}
	}
	for _, e := range building {
		c.byID[e.ID] = e
	}
	return slices.DeleteFunc(cold, func(id string) bool { return c.byID[id].Building })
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
	type age struct {
		admitted int64
		id       string
	}
	sorted := make([]age, 0, len(c.byID)) // far less to move than the environments
	for id, e := range c.byID {
		sorted = append(sorted, age{e.AdmittedAt.UnixMilli(), id})
	}
	slices.SortFunc(sorted, func(x, y age) int { return cmp.Or(cmp.Compare(x.admitted, y.admitted), cmp.Compare(x.id, y.id)) })
	environments, pools := make([]environment, len(sorted)), map[queue.Spec]string{}
	for i, next := range sorted {
		from := c.byID[next.id]
		e := environment{
			id: from.ID, request: from.Request, owner: from.Owner, template: from.Template, pins: from.Pins, shape: from.Shape,
			over: from.Finished, claimed: from.State == queue.Claimed, stopping: from.State == queue.Stopping,
			pending: from.Pending, pendingSince: from.PendingSince, ends: expectedEnd(from, c.observed, now), warm: from.Warm,
			// A warm member still has to run the stages that depend on who takes it.
			building: from.Building || from.Request == "",
		}
		if from.Request == "" {
			if pools[from.Spec] == "" {
				pools[from.Spec] = from.Pool()
			}
			e.pool = pools[from.Spec]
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
