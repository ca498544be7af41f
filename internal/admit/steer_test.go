package admit

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
)

func TestSteeringAddsAnAffinityAgainstKeptNodes(t *testing.T) {
	needs := capacitytest.Staged(100)
	needs.Avoid = []string{"n1", "n2"}
	steered, err := Steer(needs.Encode(), json.RawMessage(`{"TaskGroups":[{"Name":"web"}]}`))
	var job api.Job
	if err != nil || json.Unmarshal(steered, &job) != nil {
		t.Fatal(err, string(steered))
	}
	want := []*api.Affinity{api.NewAffinity("${node.unique.id}", "set_contains_any", "n1,n2", -100)}
	if diff := cmp.Diff(want, job.TaskGroups[0].Affinities); diff != "" {
		t.Error(diff)
	}
}
