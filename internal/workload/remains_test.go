package workload

import (
	"testing"

	"github.com/usherq/usher/stages"
)

func TestABatchOfTheFirstReleaseIsNotSentAgainForTheVariables(t *testing.T) {
	batch := stages.Workload{Job: []byte(`{"Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "raw_exec"}]}]}`)}
	env := map[string]string{"USHER_ADDR": "http://usher"}
	for _, released := range []bool{false, true} {
		ledger := NewLedger("env", "t")
		if err := ledger.Put("s", batch, env); err != nil {
			t.Fatal(err)
		}
		given := ledger.Stages["s"].Groups[0].Tasks[0].Env
		if given["USHER_RESULT"] == "" || given["USHER_FILES"] == "" {
			t.Fatalf("the task has %v", given)
		}
		if released {
			delete(given, "USHER_RESULT")
			delete(given, "USHER_FILES")
		}
		ledger.accept(ledger.Jobs[0], 7)
		if err := ledger.Put("s", batch, env); err != nil || ledger.Dirty() || len(ledger.Jobs) != 1 {
			t.Errorf("from the first release: %t; putting it again gives %d jobs: %v", released, len(ledger.Jobs), err)
		}
	}
}
