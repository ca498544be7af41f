package kinds

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// placedStage is a job stage over a registry of the nodes a, b and c.
type placedStage struct {
	t      *testing.T
	store  *registry.Store
	config map[string]any
	state  json.RawMessage
}

func newPlacedStage(t *testing.T, jobType string, config map[string]any) *placedStage {
	t.Parallel()
	config["source"] = `{"ID": "j", "Type": "` + jobType + `", "TaskGroups": [{"Name": "g"}]}`
	s := &placedStage{t: t, store: registry.NewStore(teststack.Redis(t), "{test}:"), config: config}
	for _, node := range []string{"a", "b", "c"} {
		s.has(node)
	}
	return s
}

// has makes a node ready, with these paths under "has" and no others.
func (s *placedStage) has(node string, paths ...string) {
	facts := []registry.Fact{{Path: "nomad/status/ready"}}
	for _, path := range paths {
		facts = append(facts, registry.Fact{Path: "has/" + path})
	}
	if err := s.store.Mirror(s.t.Context(), registry.Subject{Key: node}, []string{"has"}, facts); err != nil {
		s.t.Fatal(err)
	}
}

func (s *placedStage) down(node string) {
	if err := s.store.Mirror(s.t.Context(), registry.Subject{Key: node}, []string{"nomad"}, []registry.Fact{{Path: "nomad/status/down"}}); err != nil {
		s.t.Fatal(err)
	}
}

func (s *placedStage) apply(runningOn ...string) stages.Result {
	s.t.Helper()
	config, _ := json.Marshal(s.config)
	// A job in JSON is rendered without Nomad.
	kind := Job{Jobs: new(jobs.Client), Nodes: registry.NewNodes(s.store)}
	result, err := kind.Apply(s.t.Context(), stages.Call{Environment: "e", Config: config, State: s.state, Nodes: runningOn})
	if err != nil {
		s.t.Fatal(err)
	}
	if result.State != nil {
		s.state = result.State
	}
	return result
}

// expect applies the stage. Its placement is written as "REQUIRED +PREFERRED …".
func (s *placedStage) expect(runningOn []string, placement, notice string) stages.Result {
	s.t.Helper()
	result := s.apply(runningOn...)
	var job api.Job
	if result.Workload == nil || json.Unmarshal(result.Workload.Job, &job) != nil {
		s.t.Fatalf("no job in %+v (%v)", result, result.Failure)
	}
	var got []string
	for _, constraint := range job.TaskGroups[0].Constraints {
		got = append(got, constraint.RTarget)
	}
	for _, affinity := range job.TaskGroups[0].Affinities {
		if *affinity.Weight > 0 {
			got = append(got, "+"+affinity.RTarget)
		}
	}
	if !slices.Equal(got, strings.Fields(placement)) {
		s.t.Errorf("placed as %q, want %q", got, placement)
	}
	if (notice == "") != (result.Notice == "") || !strings.Contains(result.Notice, notice) {
		s.t.Errorf("notice %q, want %q", result.Notice, notice)
	}
	return result
}

func (s *placedStage) expectFailure(class failure.Class, detail string) {
	s.t.Helper()
	if f := s.apply().Failure; f == nil || f.Class != class || !strings.Contains(f.Detail, detail) {
		s.t.Errorf("got %+v, want a %s failure with %q", f, class, detail)
	}
}

var onA, onB = []string{"a"}, []string{"b"}

func TestWithNoMatchTheStageIsPendingAndNamesTheRequirement(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x", "has/y"}})
	s.has("a", "x")
	s.expectFailure(failure.Pending, `no node meets the requirement "has/y"`)
	s.has("b", "y")
	s.expectFailure(failure.Pending, `no one node meets all of the requirements "has/x", "has/y"`)
	s.has("c", "x", "y")
	s.expect(nil, "c", "")
}

func TestAMalformedPreferenceFailsTheStage(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"prefer": []string{"height >="}})
	s.expectFailure(failure.Permanent, `prefer "height >=": expected a number`)
}

func TestOnlyNodesThatAreUpMeetARequirement(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x"}})
	for _, subject := range []registry.Subject{{Key: "not-a-node"}, {Key: "a", Owner: "client"}, {Key: "b"}} {
		if _, err := s.store.Set(t.Context(), subject, registry.Fact{Path: "has/x"}); err != nil {
			t.Fatal(err)
		}
	}
	s.down("b")
	s.expectFailure(failure.Pending, "no node meets")
}

func TestARunningJobIsNotRewrittenWhenOtherNodesChange(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x"}, "prefer": []string{"has/y", "has/z"}})
	s.has("a", "x")
	s.has("b", "x", "y")
	s.has("c", "y")
	if s.expect(nil, "a,b +b", "").Again == 0 {
		t.Error("the stage does not ask to be looked at again")
	}
	s.has("b")
	s.has("c", "x", "y")
	s.expect(onA, "a,b +b", "")
	s.expect(nil, "a,c +c", "") // its allocation was lost
}

func TestAStageThatStaysReportsEachMismatchOnce(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x"}})
	s.has("a", "x")
	s.expect(nil, "a", "")
	s.has("b", "x")
	for range 2 {
		s.has("a")
		s.expect(onA, "a", `node a no longer meets the requirement "has/x"; it stays`)
		s.expect(onA, "a", "")
		s.has("a", "x")
		s.expect(onA, "a", "")
	}
}

func TestAStageThatMovesWaitsUntilThereIsSomewhereToGo(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x"}, "on_mismatch": "move"})
	s.has("a", "x")
	s.expect(nil, "a", "")
	s.has("a")
	s.expect(onA, "a", "it will move as soon as")
	s.has("b", "x")
	s.expect(onA, "b", "")
	s.has("c", "x")
	s.expect(onB, "b", "")
}

func TestAStageThatLostOneOfItsNodesMayUseNewOnes(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x"}})
	s.has("a", "x")
	s.has("b", "x")
	s.expect(nil, "a,b", "")
	s.expect([]string{"a", "b"}, "a,b", "")
	s.down("b")
	s.has("c", "x")
	s.expect([]string{"a", "b"}, "a,c", "")
}

func TestAStageWithNowhereToRunIsKeptOffNodesThatOnceMatched(t *testing.T) {
	s := newPlacedStage(t, "service", map[string]any{"require": []string{"has/x"}})
	s.has("a", "x")
	s.has("b", "x")
	s.expect(nil, "a,b", "")
	s.has("b")
	s.down("a")
	s.expect(onA, "none", `no node meets the requirement "has/x"`)
	s.expect(onA, "none", "")
	s.has("c", "x")
	s.expect(onA, "c", "")
}

func TestABatchJobIsNeverRewrittenByTheRegistry(t *testing.T) {
	s := newPlacedStage(t, "batch", map[string]any{"require": []string{"has/x"}, "on_mismatch": "move"})
	s.has("a", "x")
	s.expect(nil, "a", "")
	s.has("a")
	s.has("b", "x")
	s.expect(nil, "a", "")
	s.config["require"] = []string{"has"}
	s.expect(nil, "b", "")
}
