package decide

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

func TestEveryStateInATableIsReached(t *testing.T) {
	for name, unreached := range map[string]int{
		"stage": len(stageTable.Unreachable(Waiting)), "resource": len(resourceTable.Unreachable(noResource)),
		"change": len(changeTable.Unreachable(changeQueued)), "member": len(memberTable.Unreachable(memberBuilding)),
	} {
		if unreached > 0 {
			t.Errorf("the %s table has %d states that nothing leads to", name, unreached)
		}
	}
}

func TestClientsSeeOnlyMovesOfThePublicStageMachine(t *testing.T) {
	events := strings.Fields("skip apply submit place run pass finish degrade recover fail stop remove sleep")
	for _, move := range stageTable.Moves() {
		for _, from := range move.From {
			if from.State() != move.To.State() && !slices.ContainsFunc(events, func(event string) bool {
				to, err := stages.StageMachine().Next(from.State(), event)
				return err == nil && to == move.To.State()
			}) {
				t.Errorf("%s leads from %s to %s, which clients are not told to expect", move.On, from, move.To)
			}
		}
	}
}

func TestEveryPhaseSurvivesBeingStoredAsFlags(t *testing.T) {
	for _, phase := range slices.Concat(absentPhases, begunPhases, stoppingPhases) {
		for _, held := range []resource{noResource, uncertain, confirmed, abandoned} {
			s := &Stage{Name: "a", Phase: phase, resource: held, Run: &Run{Awaits: booting}}
			if s.in(Approving, ApprovingRemoval) {
				s.Approvals = []queue.Task{{Key: "k"}}
			}
			text, err := (&Record{Stages: map[string]*Stage{"a": s}}).Encode()
			if err != nil {
				t.Fatal(err)
			}
			if phase == Destroying {
				s.Phase = Draining // A successor looks again whether the tasks have exited.
			}
			if read, err := Decode("e", queue.Work{Record: text}); err != nil || !reflect.DeepEqual(read.Stages["a"], s) {
				t.Errorf("%s with %q came back as %+v (%v)", phase, held, read.Stages["a"], err)
			}
		}
	}
}

func TestAStepLeavesItsRecordAlone(t *testing.T) {
	const stored = `{"clock":5,"ledger":{"environment":"e","template":"t","jobs":[{"id":"j","frame":{},"groups":{"g":"a"},"index":3}],
		"stages":{"a":{"job":"j","groups":[{"Name":"g"}],"since":3}}},"stages":{"a":{"name":"a","kind":"job","state":"stopping","planned":true,"begun":true,
		"run":{"allocations":["x"]}},"b":{"name":"b","kind":"k","state":"done","begun":true}}}`
	work := queue.Work{Record: json.RawMessage(stored), Stopping: true}
	record, err := Decode("e", work)
	if err != nil {
		t.Fatal(err)
	}
	before, _ := record.Encode()
	d := Step(record, Observed{Work: work, Elapsed: time.Second}, time.Time{})
	if len(d.Calls) != 1 || d.Record.Ledger.Has("a") {
		t.Fatalf("the step should ask about b and remove a's groups: %v, %v", d.Calls, slices.Collect(maps.Keys(d.Record.Ledger.Stages)))
	}
	if after, _ := record.Encode(); string(after) != string(before) || record.Stages["b"].busy {
		t.Errorf("the record was\n%s\nand is\n%s", before, after)
	}
}
