package capacity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/templates"
)

// Footprint is all that one environment asks of the cluster.
type Footprint struct {
	// Stages lists those that run something, parents first.
	Stages []StageNeeds
	// Avoid lists the nodes on which room was being kept for another request
	// when this one was admitted.
	Avoid []string
}

// StageNeeds is what one stage runs.
type StageNeeds struct {
	Name   string
	Groups []jobs.Demand
	// After names the batch stages that are over before this one starts, so
	// that it can have their room.
	After []string
}

func (s StageNeeds) batch() bool { return len(s.Groups) > 0 && s.Groups[0].Batch }

// sum adds up a basic resource over all allocations. For any other it gives 0.
func (f Footprint) sum(r resource) (total int) {
	at := r.basicIndex()
	for _, stage := range f.Stages {
		for i := range stage.Groups {
			if d := &stage.Groups[i]; at >= 0 {
				total += d.Count * int(BasicsOf(d)[at])
			}
		}
	}
	return total
}

// IsBatch reports whether it runs only batch jobs, and so ends by itself.
func (f Footprint) IsBatch() bool {
	return len(f.Stages) > 0 && !slices.ContainsFunc(f.Stages, func(s StageNeeds) bool { return !s.batch() })
}

// FootprintOf puts the demands of stages in the order of a graph. Those that
// the graph lacks, because a change is adding them, come last.
func FootprintOf(graph []*templates.Stage, demands map[string][]jobs.Demand) Footprint {
	var f Footprint
	over := map[string][]string{} // by stage: the batch stages that are over once it is done
	for _, stage := range graph {
		var after []string
		for _, parent := range stage.Parents {
			after = append(after, over[parent]...)
		}
		slices.Sort(after)
		s := StageNeeds{Name: stage.Name, Groups: demands[stage.Name], After: slices.Compact(after)}
		over[s.Name] = s.After
		if s.batch() {
			over[s.Name] = append(slices.Clone(s.After), s.Name)
		}
		f.Stages = append(f.Stages, s)
	}
	for _, name := range slices.Sorted(maps.Keys(demands)) {
		if _, listed := over[name]; !listed {
			f.Stages = append(f.Stages, StageNeeds{Name: name, Groups: demands[name]})
		}
	}
	f.Stages = slices.DeleteFunc(f.Stages, func(s StageNeeds) bool { return len(s.Groups) == 0 })
	return f
}

// storedNeeds is an environment's needs in Redis: demands by stage.
type storedNeeds map[string][]storedDemand

type storedDemand struct {
	jobs.Demand
	Avoid []string `json:"avoid,omitempty"`
	// After is its stage's, for the ledger of usage.
	After []string `json:"after,omitempty"`
}

// Encode gives the needs as Redis holds them.
func (f Footprint) Encode() json.RawMessage {
	stored := storedNeeds{}
	for _, stage := range f.Stages {
		for _, d := range stage.Groups {
			stored[stage.Name] = append(stored[stage.Name], storedDemand{d, f.Avoid, stage.After})
		}
	}
	encoded, _ := json.Marshal(stored) // it holds only strings, numbers and booleans
	return encoded
}

// ListsVolumes reports, without decoding them, whether stored needs may have a
// volume to wait for.
func ListsVolumes(encoded json.RawMessage) bool {
	return bytes.Contains(encoded, []byte(`"volumes":`))
}

// DecodeNeeds returns the demands by stage, and the nodes to avoid.
func DecodeNeeds(encoded json.RawMessage) (demands map[string][]jobs.Demand, avoid []string, err error) {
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
