package kinds

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/stages"
)

// recheckEvery is how often a stage with requirements looks at its nodes.
const recheckEvery = 3 * time.Second

// anyNode is a requirement that every node meets.
const anyNode = "nomad/status"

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
	p.constrain(job)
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
	// What was on a node that is down must be placed again, and is no mismatch.
	up, err := r.nodes.Recent(ctx, anyNode)
	if err != nil {
		return "", fmt.Errorf("find the nodes that are up: %w", err)
	}
	running := among(up, slices.Sorted(slices.Values(call.Nodes)))
	if f := m.failure(); f != nil && len(running) == 0 {
		return "", f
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
	case len(running) == 0 || len(running) < p.Spread:
		// Something has yet to be placed, so Nomad needs today's answer.
		required = slices.Sorted(slices.Values(slices.Concat(m.all, strays)))
	}
	if !slices.Equal(required, p.Required) && len(among(running, required)) == 0 {
		p.Preferred, err = r.preferred(ctx, required) // no task is left that this could restart
	}
	p.Required = required
	return notice, err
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
func (p *placement) constrain(job *api.Job) {
	const nodeID = "${node.unique.id}"
	for _, group := range job.TaskGroups {
		if len(p.Required) > 0 {
			group.Constrain(api.NewConstraint(nodeID, api.ConstraintSetContainsAny, strings.Join(p.Required, ",")))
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
