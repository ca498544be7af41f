package e2e

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// pushFussy stores a batch that fails for n = 2 until the gate is open. Each run adds its n to the ledger.
func (u *installation) pushFussy(gate, ledger string) {
	script := `echo $N >>` + ledger + `; [ $N != 2 ] || [ -e ` + gate + ` ] || exit 3; printf '{"minus": -%s, "note": "=1+1"}' $N >$USHER_RESULT`
	u.Push("fussy", map[string]string{
		"main.nomad.hcl": taskJob{Batch: true, Command: "/bin/sh", Args: []string{"-c", script}, Vars: []string{"N"}}.HCL(),
		"usher.hcl": `template "fussy" {}
			input "n" { type = number }
			input "text" { default = "" }
			stage "job" "main" {
				file = "main.nomad.hcl"
				vars = { N = tostring(input.n) }
			}`,
	})
}

func TestAnOwnerSubmitsASheetRetriesWhatFailedAndReadsTheResults(t *testing.T) {
	t.Parallel()
	operator, person := withPeople(t)
	dir := writeFiles(t, map[string]string{
		"good.csv": "\uFEFFn;text\r\n1;=SUM(A1)\r\n2;\"two\nlines\"\r\n3;Zürich, \x1b[2J\r\n",
		"bad.csv":  "n,text\n1,\"two\nlines\"\nthree,x\n",
	})
	gate, ledger := filepath.Join(dir, "gate"), filepath.Join(dir, "ledger")
	operator.pushFussy(gate, ledger)
	ann := person("ann")

	bad := ann.CLI("submit", "fussy", "--each-file", filepath.Join(dir, "bad.csv"))
	wantMention(t, bad.Stderr+ann.MustCLI("list"), `bad.csv:4: input "n" must be a number`, "Nothing was submitted", "No requests.")

	first := ann.CLI("submit", "fussy", "--name", "a:b", "--each-file", filepath.Join(dir, "good.csv"), "--max-running", "2", "--wait")
	id := ann.Get("a:b").ID
	wantMention(t, first.Stderr, "3 members", "[####################] 2 of 3 completed, 1 failed", id+"-1 (n=2 ", "usher retry "+id)
	if bad.Code == 0 || first.Code != 1 {
		t.Errorf("the commands exited with %d and %d", bad.Code, first.Code)
	}
	wantMention(t, ann.MustCLI("list", "--template", "fussy:1", "--since", "1h"), "2 of 3 completed, 1 failed")
	wantMention(t, ann.MustCLI("status", "--array", "a:b", "--state", "failed"), id+"-1", `text=two\nlines`)
	wantMention(t, singleSpaced(ann.MustCLI("status", id+"-2")), "Array "+id+", index 2")
	ann.MustCLI("submit", "fussy", "--name", "mop", "-i", "n=9", "--after", "a:b:failed")
	wantMention(t, singleSpaced(ann.MustCLI("status", "mop")), "After "+id+" has failed")

	openGate(t, gate)
	wantMention(t, ann.MustCLI("retry", "a:b", "--wait"), "3 of 3 completed")
	ran, _ := os.ReadFile(ledger)
	if got := slices.Sorted(strings.FieldsSeq(string(ran))); !slices.Equal(got, []string{"1", "2", "2", "3", "9"}) {
		t.Errorf("only the member that failed should run again, but these ran: %v", got)
	}

	rows, err := csv.NewReader(strings.NewReader(ann.MustCLI("results", "a:b", "--csv"))).ReadAll()
	if err != nil || len(rows) != 4 {
		t.Fatalf("got %q and %v", rows, err)
	}
	for i, want := range [][]string{
		{"index", "id", "n", "text", "state", "seconds", "main.minus", "main.note", "reason"},
		{"0", id + "-0", "1", "'=SUM(A1)", "completed", rows[1][5], "-1", "'=1+1", ""},
		{"1", id + "-1", "2", "two\nlines", "completed", rows[2][5], "-2", "'=1+1", ""},
	} {
		if !slices.Equal(rows[i], want) || rows[i][5] == "" {
			t.Errorf("row %d is %q, want %q", i, rows[i], want)
		}
	}
	wantMention(t, ann.MustCLI("results", "a:b"), "MAIN.MINUS", `Zürich, \x1b[2J`)
	wantMention(t, ann.MustCLI("results", "mop", "--json"), `"results":{"main":{"minus":-9,"note":"=1+1"}}`)
}

func TestOwnersWaitForRetryAndCancelTheirOwnRequestsByLabel(t *testing.T) {
	t.Parallel()
	operator, person := withPeople(t)
	operator.pushWeightless("lab", `input "n" { default = 0 }`)
	operator.MustCLI("queue", "pause")
	ann, bo := person("ann"), person("bo")
	run := func(u *installation, flags ...string) string {
		return strings.TrimSpace(u.MustCLI(append([]string{"submit", "lab", "-d", "-l", "run=7"}, flags...)...))
	}
	late, others := run(ann, "--max-wait", "1s"), run(bo)
	if waited := ann.CLI("wait", "-l", "run=7"); waited.Code != 1 || !strings.Contains(waited.Stderr, "wait_timeout") {
		t.Errorf("the wait for a request that fails gave %+v", waited)
	}

	array := run(ann, "--each", "n=1..1200")
	if waited := ann.CLI("wait", "-l", "run=7", "--timeout", "1s"); waited.Code != 124 || !strings.Contains(waited.Stderr, "0 of 1201 completed, 1 failed, 1200 waiting") {
		t.Errorf("the wait on a paused list gave %+v", waited)
	}
	var results struct{ Items []struct{ Index int } }
	response{t: t, Body: ann.MustCLI("results", array, "--json")}.Into(&results)
	if lines := strings.Count(ann.MustCLI("results", array, "--csv"), "\n"); lines != 1201 || len(results.Items) != 1200 || results.Items[1199].Index != 1199 {
		t.Errorf("the results have %d lines and %d items", lines, len(results.Items))
	}
	wantMention(t, operator.CLI("cancel", "-l", "run=7").Stderr, "No live request matches")
	wantMention(t, ann.MustCLI("cancel", "-l", "run=7"), "Request "+array+" is released.")

	operator.MustCLI("queue", "resume")
	teststack.Eventually(t, "a retry is admitted within its own second", func() bool {
		retried := ann.CLI("retry", "-l", "run=7", "--wait")
		if retried.Code != 0 {
			wantMention(t, retried.Stderr, "wait_timeout")
		}
		return retried.Code == 0
	})
	ann.Await(late, "claimed")
	bo.Await(others, "claimed")
}
