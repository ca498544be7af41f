package admit

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
)

// Steer returns a job, given in the JSON form of Nomad's API, with an affinity
// against the nodes that the environment's stored needs say to avoid. Nomad
// prefers the fullest node, so left alone it would put a small job into the
// very room that is being kept for a large one. An affinity, unlike a
// constraint, can never leave the job without a node.
func Steer(needs, job json.RawMessage) (json.RawMessage, error) {
	_, avoid, err := capacity.DecodeNeeds(needs)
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
