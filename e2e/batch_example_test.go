package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// loansExample returns the files of examples/loans, by their paths from the top of the repository.
func loansExample(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, name := range []string{"offers.csv", "loan/usher.hcl", "loan/repay.nomad.hcl", "compare/usher.hcl", "compare/compare.nomad.hcl"} {
		text, err := os.ReadFile("../examples/loans/" + name)
		if err != nil {
			t.Fatal(err)
		}
		files["examples/loans/"+name] = string(text)
	}
	return files
}

func tryBatch(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	files := loansExample(t)
	sh := u.Terminal(files)
	sh.Run(p.Take("cd examples/loans"))
	sh.Dir = filepath.Join(sh.Dir, "examples", "loans")
	wantMention(t, sh.Run(p.Take("--name first")+"head -1 out/repay/schedule.csv"), "REPAY.PAYMENT", "240 payments of 1528.16", "lender,month,cost,owed")
	wantMention(t, sh.Run(p.Take("--name grid")), "6 of 6 completed")
	wantMention(t, sh.Run(p.Take("--each-file offers.csv")+p.Take("--after offers")), p.Take("cheapest ="))
	wantMention(t, files["examples/loans/compare/usher.hcl"], p.Take(`stage "shared"`))
	header, _, _ := strings.Cut(p.Take("REPAY.COST"), "\n")
	wantMention(t, singleSpaced(sh.Run(p.Take("usher status offers")+"cat results.csv; tail -1 schedules/5/repay/schedule.csv")),
		"6 of 6 completed", singleSpaced(header), ",Crédit du Lac,3.6,30,completed,", "Northern Mutual,120,")
	wantMention(t, sh.Run(p.Take("usher wait")), "6 of 6 completed", "No failed request matches", "loan:1", "No live request matches")
}

// The example is run as shipped, but for where its jobs go, and for a first step in which
// each task writes down its run and waits at a gate.
func TestLoansExampleRunsEachMemberOnceThoughReplicasAreKilled(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{})
	other := teststack.AddClients(t, stack, 1)[0]
	u := startUsher(t, usherOptions{Stack: stack, Replicas: 2})
	dir := t.TempDir()
	files := loansExample(t)
	const repay, compare = "examples/loans/loan/repay.nomad.hcl", "examples/loans/compare/compare.nomad.hcl"
	pin := func(group, node string) string {
		return fmt.Sprintf("group %q {\nconstraint {\nattribute = \"${node.unique.name}\"\nvalue = %s\n}", group, node)
	}
	files[repay] = fillIn(t, files[repay],
		`group "repay" {`, pin("repay", fmt.Sprintf("var.fee == 900 ? %q : %q", other.Name, stack.NomadServer.Name)),
		"env {", "env {\nNODE = \"${node.unique.name}\"",
		"BEGIN {", `BEGIN { system("cd `+dir+`; echo $RATE@$NODE >>runs; until [ -e gate$(grep -n ^$RATE@ runs | head -1 | cut -d: -f1) ]; do sleep 0.1; done")`)
	files[compare] = fillIn(t, files[compare],
		`group "compare" {`, pin("compare", fmt.Sprintf("%q", other.Name)),
		"env {", "env {\nNODE = \"${node.unique.name}\"",
		`cd "$NOMAD_TASK_DIR/loans"`, "echo compare@$NODE >>"+dir+"/runs; until [ -e "+dir+`/gate7 ]; do sleep 0.1; done; cd "$NOMAD_TASK_DIR/loans"`)
	example := filepath.Join(writeFiles(t, files), "examples", "loans")
	u.MustCLI("template", "push", filepath.Join(example, "loan"))
	u.MustCLI("template", "push", filepath.Join(example, "compare"))
	u.MustCLI("submit", "loan", "--name", "offers", "--each-file", filepath.Join(example, "offers.csv"), "--max-running", "2", "--detach")
	u.MustCLI("submit", "compare", "--name", "best", "--after", "offers", "-i", "array=offers", "--detach")

	runs := func() []string {
		text, _ := os.ReadFile(filepath.Join(dir, "runs"))
		return strings.Fields(string(text))
	}
	// One replica or both die while a task runs, and the task ends before they are back.
	victims := map[int][]*replica{1: u.Replicas[:1], 3: u.Replicas[1:], 5: u.Replicas, 7: u.Replicas}
	for n := 1; n <= 7; n++ {
		teststack.Eventually(t, fmt.Sprint("run ", n, " has begun"), func() bool { return len(runs()) >= n })
		for _, victim := range victims[n] {
			victim.Kill()
		}
		openGate(t, filepath.Join(dir, fmt.Sprint("gate", n)))
		for _, victim := range victims[n] {
			victim.Start()
		}
	}

	wantMention(t, u.MustCLI("wait", "best"), readPage(t, "docs/guides/batch.md").Take("cheapest ="))
	if ranking := u.MustCLI("files", "best", "compare/ranking.csv", "--to", "-"); strings.Count(ranking, "\n") != 6 {
		t.Errorf("the last step did not have each member's file:\n%s", ranking)
	}
	u.AwaitNoJobs()
	here, there := "@"+stack.NomadServer.Name, "@"+other.Name
	want := []string{"3.45" + here, "3.6" + here, "3.9" + there, "4.1" + there, "4.4" + here, "4.6" + here, "compare" + there}
	if got := slices.Sorted(slices.Values(runs())); !slices.Equal(got, want) {
		t.Errorf("the runs were %v, want %v", got, want)
	}
}
