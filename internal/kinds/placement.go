package kinds

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/stages"
)

// recheckEvery is how often a stage with requirements looks at its nodes.
const recheckEvery = 3 * time.Second

// Requirements that every node meets, and that one meets while it is drained.
const (
	anyNode    = "nomad/status"
	closedNode = "nomad/scheduling/ineligible"
)

// placement is the nodes that were chosen for a stage, kept as its State. A job
// is rewritten only when this changes, and Nomad restarts the tasks of a group
// whose affinities change, so it does not simply follow the registry.
type placement struct {
	// For identifies the job and the queries that the choice was made for.
	For       string     `json:"for"`
	Required  []string   `json:"required,omitempty"`
	Preferred [][]string `json:"preferred,omitempty"`
	// Spread is the most nodes that the stage has run on at once.
	Spread int `json:"spread,omitempty"`
	// Reported lists the nodes whose mismatch has had its event.
	Reported []string `json:"reported,omitempty"`
}

// place narrows the job to the nodes that meet the requirements. What it
// returns is the part of the stage's Result that keeps them met.
func (j Job) place(ctx context.Context, call stages.Call, r requirements, job *api.Job) (stages.Result, error) {
	if len(r.Require)+len(r.Prefer) == 0 {
		if len(call.State) == 0 {
			return stages.Result{}, nil
		}
		return stages.Result{State: json.RawMessage("{}")}, nil
	}
	if f := r.check(); f != nil {
		return stages.Result{}, f
	}
	r.nodes = j.Nodes
	wanted, err := json.Marshal([]any{job, r.Require, r.Prefer})
	if err != nil {
		return stages.Result{}, fmt.Errorf("encode the job: %w", err)
	}
	var (
		p      placement
		result stages.Result
	)
	_ = json.Unmarshal(call.State, &p) // with no state, the choice is made afresh
	// A batch job that is rewritten runs again, so its choice is final.
	watched := len(r.Require) > 0 && (job.Type == nil || *job.Type != api.JobTypeBatch)
	if id := fmt.Sprintf("%.8x", sha256.Sum256(wanted)); p.For != id {
		p = placement{For: id}
		err = p.choose(ctx, r, call)
	} else if watched {
		result.Notice, err = p.review(ctx, r, call)
	}
	if err != nil {
		return stages.Result{}, err
	}
	if watched {
		result.Again = stages.Duration(recheckEvery)
	}
	p.constrain(job, len(r.Require) > 0)
	result.State, err = json.Marshal(p)
	return result, err
}

func (p *placement) choose(ctx context.Context, r requirements, call stages.Call) error {
	admitted := call.Environment != ""
	find := r.nodes.Matching
	if !admitted {
		find = r.nodes.Follow // the admitter keeps this plan
	}
	m, err := r.match(ctx, find)
	if err != nil {
		return err
	}
	if f := m.failure(); f != nil {
		return f
	}
	if p.Required = m.all; admitted {
		p.Preferred, err = r.preferred(ctx, m.all)
	}
	return err
}

// review compares where the stage runs with where it should, and returns the
// notice of any new mismatch.
func (p *placement) review(ctx context.Context, r requirements, call stages.Call) (notice string, err error) {
	m, err := r.match(ctx, r.nodes.Recent)
	if err != nil {
		return "", err
	}
	running, unsettled, err := p.whereabouts(ctx, r, call)
	if err != nil {
		return "", err
	}
	strays := without(running, m.all)
	moving := len(strays) > 0 && r.OnMismatch == "move" && len(m.all) > 0
	if unreported := without(strays, p.Reported); len(unreported) > 0 {
		notice = m.mismatch(unreported) + "; " + consequence(r, moving)
	}
	p.Reported, p.Spread = strays, max(p.Spread, len(running))

	required := p.Required
	switch {
	case moving:
		required = m.all
	case unsettled:
		required = slices.Sorted(slices.Values(slices.Concat(m.all, strays)))
	}
	if slices.Equal(required, p.Required) {
		return notice, nil
	}
	if p.Required = required; len(required) == 0 {
		notice = m.failure().Detail
	}
	if len(among(running, required)) == 0 {
		p.Preferred, err = r.preferred(ctx, required) // no task is left that this could restart
	}
	return notice, err
}

// whereabouts returns the nodes that the stage runs on, less those that are
// down or that it is leaving. It is unsettled if Nomad has, or may soon have,
// something of it to place, and so needs today's list of nodes.
func (p *placement) whereabouts(ctx context.Context, r requirements, call stages.Call) (running []string, unsettled bool, err error) {
	up, upErr := r.nodes.Recent(ctx, anyNode)
	draining, drainingErr := r.nodes.Recent(ctx, closedNode)
	if err := errors.Join(upErr, drainingErr); err != nil {
		return nil, false, fmt.Errorf("find the nodes that are up: %w", err)
	}
	running = among(among(slices.Sorted(slices.Values(call.Nodes)), p.Required), up)
	return running, len(running) < max(p.Spread, 1) || len(among(running, draining)) > 0, nil
}

func consequence(r requirements, moving bool) string {
	switch {
	case moving:
		return "moving to a node that does"
	case r.OnMismatch == "move":
		return "it will move as soon as another node does"
	default:
		return `it stays there, since on_mismatch is not "move"`
	}
}

// constrain writes the choice into each group: the job itself is shared with
// the request's other stages.
func (p *placement) constrain(job *api.Job, required bool) {
	const nodeID = "${node.unique.id}"
	for _, group := range job.TaskGroups {
		if required {
			group.Constrain(api.NewConstraint(nodeID, api.ConstraintSetContainsAny, cmp.Or(strings.Join(p.Required, ","), "none")))
		}
		for _, nodes := range p.Preferred {
			group.AddAffinity(api.NewAffinity(nodeID, api.ConstraintSetContainsAny, strings.Join(nodes, ","), 100))
		}
		if len(p.Preferred) > 0 {
			// Nomad averages a node's scores but leaves out an affinity of zero,
			// which lets a half-full node beat an empty preferred one. A token
			// weight on every node keeps it in the average.
			group.AddAffinity(api.NewAffinity(nodeID, api.ConstraintRegex, ".", -1))
		}
	}
}
