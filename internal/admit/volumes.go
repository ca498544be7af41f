package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/admit/feasible"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// claimant is a request whose needs are to be pinned to the nodes of its volumes.
type claimant struct {
	request, owner, template string
	refs                     []volumeref.Ref
	needs                    *capacity.Footprint
	// obstacle is set if one of them is out of reach.
	obstacle string
}

// pinVolumes needs the census's lock. It asks Redis once, and not at all if there is no volume.
func (a *Admitter) pinVolumes(ctx context.Context, claimants ...*claimant) error {
	var uses []volume.Use
	for _, c := range claimants {
		for _, ref := range c.refs {
			uses = append(uses, volume.Use{Request: c.request, Owner: c.owner, Template: c.template, Stage: ref.Stage, Scope: ref.Scope})
		}
	}
	if len(uses) == 0 {
		return nil
	}
	found, err := a.volumes.Find(ctx, uses...)
	if err != nil {
		return err
	}
	for _, c := range claimants {
		for _, ref := range c.refs {
			a.pinVolume(c, ref, found[0])
			found = found[1:]
		}
	}
	return nil
}

func (a *Admitter) pinVolume(c *claimant, ref volumeref.Ref, v *volume.Volume) {
	node := v.Folder.Node
	switch obstacle := v.Folder.Obstacle(a.census.NodeByID(node)); {
	case obstacle == "":
	case v.Folder.Ready:
		c.obstacle = fmt.Sprintf("stage %q: %s", ref.Stage, obstacle)
	default: // It is yet to be made.
		node = a.findSiblingsNode(c, ref)
	}
	*c.needs = c.needs.Pin(ref.Stage, node, v.Family)
}

// findSiblingsNode returns where another request of the owner is about to make the same volume, or "".
func (a *Admitter) findSiblingsNode(c *claimant, ref volumeref.Ref) string {
	for _, t := range a.census.Tenants {
		if ref.Scope != volumeref.Owner || ref.Node != "" {
			break
		}
		if t.Owner == c.owner && t.Template == c.template && t.Request != c.request && !t.Claimed && !t.Stopping {
			if node := a.census.NodeByID(t.Needs.NodeOf(ref.Stage)); node != nil && feasible.Closed(node) == "" {
				return node.ID
			}
		}
	}
	return ""
}

// pinShapes pins the requests that a cycle will consider. One with volumes is alone in its shape.
func (a *Admitter) pinShapes(ctx context.Context, s *cycle.Snapshot) error {
	var claimants []*claimant
	var sizes []*cycle.Size
	for i := range s.Shapes {
		if shape := &s.Shapes[i]; len(shape.Size.Volumes) > 0 {
			h, size := shape.Heads[0], &shape.Size
			claimants = append(claimants, &claimant{request: h.ID, owner: h.Owner, template: shape.Template, refs: size.Volumes, needs: &size.Needs})
			sizes = append(sizes, size)
		}
	}
	err := a.pinVolumes(ctx, claimants...)
	for i, c := range claimants {
		sizes[i].Obstacle = c.obstacle
	}
	return err
}

// pinTenant is for needs that are an environment's, or are to be. They may not say where
// its volumes are, as when it came from a pool.
func (a *Admitter) pinTenant(ctx context.Context, e *capacity.Environment, needs *capacity.Footprint) error {
	if e.Request == "" {
		return nil
	}
	return a.pinVolumes(ctx, &claimant{request: e.Request, owner: e.Owner, template: e.Template, refs: needs.Refs(), needs: needs})
}

// ChooseNode says where a stage is to make its volume: where admission has found room for
// all that mount it, or else where there is room now. A *failure.Failure says why there is none.
func (a *Admitter) ChooseNode(ctx context.Context, call stages.Call) (node *api.Node, err error) {
	able := &jobs.Demand{NodePool: api.NodePoolAll, Constraints: []jobs.Constraint{plan.NeedsPlugin(volume.ReadConfig(call.Config).Plugin)}}
	err = a.survey(ctx, capacity.Footprint{}, func(c *census) {
		if t := c.TenantOf(call.Environment); t != nil && !t.Claimed {
			node = c.NodeByID(t.Needs.NodeOf(call.Stage))
		}
	})
	if err != nil || node != nil && feasible.Mismatch(*able, node) == "" {
		return node, err
	}
	request, err := a.queue.Get(ctx, call.Request.ID)
	if err != nil {
		return nil, err
	}
	if request.Changing != nil {
		request.Spec = request.Changing.Spec
	}
	size := a.measure(ctx, request)
	if size.Outage != "" {
		return nil, fmt.Errorf("the request's size is %w: %s", ErrUnavailable, size.Outage)
	}
	var refusal error
	err = a.survey(ctx, size.Needs, func(c *census) { node, refusal = a.site(ctx, call, size.Needs, able) })
	return node, errors.Join(err, refusal)
}

// site needs the census's lock.
func (a *Admitter) site(ctx context.Context, call stages.Call, needs capacity.Footprint, able *jobs.Demand) (*api.Node, error) {
	c := a.census
	others := slices.DeleteFunc(needs.Refs(), func(ref volumeref.Ref) bool { return ref.Stage == call.Stage })
	if len(others) == len(needs.Refs()) { // Nothing mounts it.
		if nodes := c.Room.Matcher.Match(able).Nodes; len(nodes) > 0 {
			return c.Room.Nodes[nodes[0]].Node, nil
		}
		return nil, failure.New(failure.NoMatchingNode, "no node that takes work has the volume's plugin")
	}
	r, t := call.Request, c.TenantOf(call.Environment)
	if t == nil {
		return nil, fmt.Errorf("environment %s is gone", call.Environment)
	}
	if err := a.pinVolumes(ctx, &claimant{request: r.ID, owner: r.Owner, template: r.Template, refs: others, needs: &needs}); err != nil {
		return nil, err
	}
	sited, lacks := c.SiteFor(t, needs)
	if node := c.NodeByID(sited.NodeOf(call.Stage)); lacks == nil && node != nil {
		return node, nil
	}
	if _, never := c.Empty.Place(capacity.Candidate{Needs: needs}); never != nil {
		return nil, new(capacity.ExplainNeverFits(never, c.Empty.Matcher))
	}
	return nil, failure.New(failure.NoRoom, "no node has room for the jobs that mount it")
}
