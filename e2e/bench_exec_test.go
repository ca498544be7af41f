//go:build bench

package e2e

import (
	"io"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/client/inside"
)

// BenchmarkExec runs echo in one raw_exec task, by turns through Usher and with Nomad's own
// client, which is given the allocation. Each is timed from the call until the exit code.
// Usher's is measured as one command of several, which finds a spare shell, and as a first one, which does not.
func BenchmarkExec(b *testing.B) {
	const rounds = 200
	root := startUsher(b, usherOptions{Env: []string{"USHER_JWT_SECRET=" + jwtSecret}}).As(operatorToken())
	root.Push("box", map[string]string{"usher.hcl": openStage, "main.nomad.hcl": taskJob{}.HCL()})
	r := root.Await(root.Submit("box", nil).ID, "claimed")
	stub, allocations, args := root.Allocations(r)[0], root.Stack.Nomad().Allocations(), []string{"/bin/echo", "hello"}
	allocation := &nomad.Allocation{ID: stub.ID, NodeID: stub.NodeID}

	var through, first, direct samples
	measure := func(into *samples, run func(io.Writer) (int, error)) {
		var out strings.Builder
		into.time(func() {
			if code, err := run(&out); code != 0 || err != nil || out.String() != "hello\n" {
				b.Fatalf("got %d, %v and %q", code, err, &out)
			}
		})
		time.Sleep(20 * time.Millisecond) // Neither is to pay for what the other does after its answer.
	}
	for range rounds {
		measure(&through, func(out io.Writer) (int, error) {
			return root.Inside(r.ID).Exec(b.Context(), inside.Command{Args: args, Stdout: out})
		})
		measure(&first, func(out io.Writer) (int, error) { // No spare shell takes a line break.
			return root.Inside(r.ID).Exec(b.Context(), inside.Command{Args: []string{"/bin/echo", "-n", "hello\n"}, Stdout: out})
		})
		measure(&direct, func(out io.Writer) (int, error) {
			return allocations.Exec(b.Context(), allocation, "main", false, args, strings.NewReader(""), out, io.Discard, nil, nil)
		})
	}
	b.ReportMetric(first.over(direct), "first/nomad")
	b.Logf("a first command takes %s", first)
	atMost(b, "exec/nomad", through.over(direct), 1.2, "%s through Usher, and %s with Nomad's client", through, direct)
}
