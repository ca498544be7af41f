package admit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// ErrUnavailable says that Nomad or a module did not answer.
var ErrUnavailable = errors.New("unavailable")

// survey gives look the census as a cycle would see it now, if it had to place these needs.
func (a *Admitter) survey(ctx context.Context, needs capacity.Footprint, look func(*census)) error {
	a.census.Lock()
	defer a.census.Unlock()
	if err := a.updateCensus(ctx, time.Now()); err != nil {
		return err
	}
	if err := a.learnMounts(ctx, needs); err != nil && needs.AwaitsVolume() {
		return fmt.Errorf("Nomad's volumes are %w: %w", ErrUnavailable, err)
	}
	if err := a.markSpares(ctx, a.census.Tenants); err != nil {
		return err
	}
	look(a.census)
	return nil
}

// Capacity reports how full the cluster is.
func (a *Admitter) Capacity(ctx context.Context) (c wire.Capacity, err error) {
	add := func(r *wire.Resources, t *capacity.Tally) {
		r.CPU, r.MemoryMB = r.CPU+t.Of(capacity.CPU), r.MemoryMB+t.Of(capacity.Memory)
	}
	err = a.survey(ctx, capacity.Footprint{}, func(census *census) {
		for _, i := range census.Room.Matcher.Match(capacity.AnyNode).Nodes {
			c.Nodes++
			add(&c.Total, &census.Room.Nodes[i].Total)
			add(&c.Used, &census.Room.Nodes[i].Used)
			add(&c.Other, &census.Foreign.Nodes[i].Used)
		}
		c.Holders = census.Holders()
	})
	return c, err
}

// Fit counts how many environments of a template fit, given bound inputs. If
// the template cannot be planned, the error is a *failure.Failure.
func (a *Admitter) Fit(ctx context.Context, template *templates.Template, inputs []byte) (fit wire.Fit, err error) {
	size := a.measure(ctx, queue.Request{Spec: specOf(template, inputs)})
	switch {
	case size.Outage != "":
		return wire.Fit{}, fmt.Errorf("the size of %s is %w: %s", template.Name, ErrUnavailable, size.Outage)
	case size.Failure != nil:
		return wire.Fit{}, size.Failure
	}
	var o *capacity.Occupancy // Counting takes a while, so it is done on a copy.
	if err := a.survey(ctx, size.Needs, func(c *census) { o = c.Occupancy.Clone() }); err != nil {
		return wire.Fit{}, err
	}
	o.Room.GiveBack(o.ListSpare()...)
	var lacks, never *capacity.Misfit
	fit.Now, lacks = o.Room.Fill(size.Needs)
	fit.Empty, never = o.Empty.Fill(size.Needs)
	if fit.Empty == 0 {
		fit.Reason = new(capacity.ExplainNeverFits(never, o.Empty.Matcher)).Error()
	} else if fit.Now == 0 {
		fit.Reason = capacity.ExplainShortage(lacks)
	}
	return fit, nil
}

// Fits says why an environment cannot have a template with the given needs in place of its
// present ones now, or returns "" if it can.
func (a *Admitter) Fits(ctx context.Context, environment string, template *templates.Template, needs map[string][]jobs.Demand) (reason string, err error) {
	overview, err := a.list.Overview(ctx)
	if err != nil {
		return "", err
	}
	needs = capacity.ResolveVolumes(needs, a.cluster.Namespace())
	footprint := capacity.FootprintOf(template.Stages, needs)
	var noTeams, noVolumes error
	err = a.survey(ctx, footprint, func(c *census) {
		t := cmp.Or(c.TenantOf(environment), &capacity.Tenant{})
		noTeams, noVolumes = a.updateTeams(ctx, overview.Teams), a.pinTenant(ctx, &t.Environment, &footprint)
		reason = cmp.Or(explainQuota(c.stand(quota.History{}, overview.Settings), t, footprint, template),
			c.ExplainChange(t, footprint, capacity.DecodeKept(overview.Memo)))
	})
	return reason, errors.Join(err, noTeams, noVolumes)
}

func specOf(template *templates.Template, inputs []byte) queue.Spec {
	return queue.Spec{
		Template: template.Name, Revision: template.Revision, Pins: template.Pins,
		Inputs: string(inputs), Shape: template.Shape(inputs, ""),
	}
}
