package admit

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/templates"
)

// footprint is all that one environment asks of the cluster.
type footprint struct {
	// stages lists those that run something, parents first.
	stages []stageNeeds
	// avoid lists the nodes on which room was being kept for another request
	// when this one was admitted.
	avoid []string
}

type stageNeeds struct {
	name   string
	groups []jobs.Demand
	// after names the batch stages that are over before this one starts, so
	// that it can have their room.
	after []string
}

func (s stageNeeds) batch() bool { return len(s.groups) > 0 && s.groups[0].Batch }

// footprintOf puts the demands of stages in the order of a graph. Those that
// the graph lacks, because a change is adding them, come last.
func footprintOf(graph []*templates.Stage, demands map[string][]jobs.Demand) footprint {
	var f footprint
	over := map[string][]string{} // by stage: the batch stages that are over once it is done
	for _, stage := range graph {
		var after []string
		for _, parent := range stage.Parents {
			after = append(after, over[parent]...)
		}
		slices.Sort(after)
		s := stageNeeds{name: stage.Name, groups: demands[stage.Name], after: slices.Compact(after)}
		over[s.name] = s.after
		if s.batch() {
			over[s.name] = append(slices.Clone(s.after), s.name)
		}
		f.stages = append(f.stages, s)
	}
	for _, name := range slices.Sorted(maps.Keys(demands)) {
		if _, listed := over[name]; !listed {
			f.stages = append(f.stages, stageNeeds{name: name, groups: demands[name]})
		}
	}
	f.stages = slices.DeleteFunc(f.stages, func(s stageNeeds) bool { return len(s.groups) == 0 })
	return f
}

// storedNeeds is an environment's needs in Redis: demands by stage.
type storedNeeds map[string][]storedDemand

type storedDemand struct {
	jobs.Demand
	Avoid []string `json:"avoid,omitempty"`
}

func (f footprint) encode() json.RawMessage {
	stored := storedNeeds{}
	for _, stage := range f.stages {
		for _, d := range stage.groups {
			stored[stage.name] = append(stored[stage.name], storedDemand{d, f.avoid})
		}
	}
	encoded, _ := json.Marshal(stored) // it holds only strings, numbers and booleans
	return encoded
}

func decodeNeeds(encoded json.RawMessage) (demands map[string][]jobs.Demand, avoid []string, err error) {
	var stored storedNeeds
	if len(encoded) > 0 {
		if err := json.Unmarshal(encoded, &stored); err != nil {
			return nil, nil, fmt.Errorf("read an environment's needs: %w", err)
		}
	}
	demands = map[string][]jobs.Demand{}
	for stage, groups := range stored {
		for _, d := range groups {
			demands[stage], avoid = append(demands[stage], d.Demand), d.Avoid
		}
	}
	return demands, avoid, nil
}

// Steer returns a job, given in the JSON form of Nomad's API, with an affinity
// against the nodes that the environment's stored needs say to avoid. Nomad
// prefers the fullest node, so left alone it would put a small job into the
// very room that is being kept for a large one. An affinity, unlike a
// constraint, can never leave the job without a node.
func Steer(needs, job json.RawMessage) (json.RawMessage, error) {
	_, avoid, err := decodeNeeds(needs)
	if err != nil || len(avoid) == 0 {
		return job, err
	}
	var steered api.Job
	if err := json.Unmarshal(job, &steered); err != nil {
		return nil, fmt.Errorf("read the job to steer: %w", err)
	}
	for _, group := range steered.TaskGroups {
		group.AddAffinity(api.NewAffinity("${node.unique.id}", api.ConstraintSetContainsAny, strings.Join(avoid, ","), -100))
	}
	return json.Marshal(steered)
}
