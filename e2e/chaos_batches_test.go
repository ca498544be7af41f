package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// batchExitCodes has the templates that are batches, and how each is meant to end.
var batchExitCodes = map[string]int{"succeeds": 0, "fails": 3}

func (t *ticket) isBatch() bool {
	_, found := batchExitCodes[t.template]
	return found
}

// batchTemplate writes the allocation's ID into a file named for the request at
// each start, and into another when a run reaches its end.
//
// It keeps off the node whose Nomad agent gets killed, since Nomad by itself may
// then start a task twice.
func (c *chaosRun) batchTemplate(code int) map[string]string {
	ledger := filepath.Join(c.ledgers, "${var.REQUEST}")
	job := taskJob{
		Batch: true, Vars: []string{"REQUEST", "LENGTH"},
		Args: []string{"-record", ledger + ".starts", "-record-exit", ledger + ".exits", "-boot", "${var.LENGTH}", "-exit", fmt.Sprint(code)},
	}
	if len(c.clients) > 0 {
		job.Group = fmt.Sprintf("constraint {\n attribute = \"${node.unique.name}\"\n operator = \"!=\"\n value = %q\n}", c.usher.Stack.NomadServer.Name)
	}
	return map[string]string{"main.nomad.hcl": job.HCL(), "usher.hcl": `template "test" {}
input "length" { default = "0s" }
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { REQUEST = request.id, LENGTH = input.length }
}
`}
}

// ledger returns the allocations in a batch's file of starts or of exits, and
// when the last was written.
func (c *chaosRun) ledger(t *ticket, kind string) ([]string, time.Time) {
	path := filepath.Join(c.ledgers, t.id+"."+kind)
	info, err := os.Stat(path)
	if err != nil {
		return nil, time.Time{}
	}
	text, _ := os.ReadFile(path)
	return strings.Fields(string(text)), info.ModTime()
}

// checkRuns allows another run only after one that a drain cut off.
func (c *chaosRun) checkRuns(t *ticket) []string {
	starts, _ := c.ledger(t, "starts")
	for i := 1; i < len(starts); i++ {
		if !c.cutOff[starts[i-1]] || slices.Contains(starts[:i], starts[i]) {
			return []string{fmt.Sprintf("doubled: batch %s ran in the allocations %v, and no drain cut off %s", t.id, starts, starts[i-1])}
		}
	}
	return nil
}

// checkVerdict holds what Usher says of a batch to what its task wrote down.
func (c *chaosRun) checkVerdict(t *ticket) []string {
	exits, _ := c.ledger(t, "exits")
	_, lastStart := c.ledger(t, "starts")
	succeeds, truthful := batchExitCodes[t.template] == 0, false
	switch t.outcome() {
	case "completed":
		truthful = succeeds && len(exits) > 0
	case "failed (batch_failed)":
		truthful = !succeeds && len(exits) > 0
	case "failed (result_unknown)":
		truthful = c.collected.After(t.submitted) && c.collected.After(lastStart)
	default:
		if !t.last.Ended() {
			return []string{fmt.Sprintf("stuck: batch %s: %s", t.id, t.last)}
		}
	}
	if truthful {
		return nil
	}
	return []string{fmt.Sprintf("false: batch %s, which %s and reached its end %d times, is %s", t.id, t.template, len(exits), t.last)}
}
