//go:build containers

package e2e

import (
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// The newer Nomad is the one that drops a container's last output.
func TestExecAndCpInAContainerWithTheShippedPolicy(t *testing.T) {
	t.Parallel()
	needEngine(t)
	stack := teststack.Start(t, devstack.Options{ACL: true, NewNomad: true, NoConsul: true, Docker: true, InfraImage: pauseImage})
	root := startGuarded(t, underPolicy(t, stack, deployFile(t, "nomad-policy.hcl")))
	root.Push("box", map[string]string{"usher.hcl": openStage, "main.nomad.hcl": containerJob{MemoryMB: 128}.HCL(&containerCluster{})})
	ana := root.AsHolder("ana")
	id := ana.Await(ana.Submit("box", nil).ID, "claimed").ID
	checkCommands(t, ana, id)
	checkCopies(t, ana, id)
	checkSpares(t, ana, id)

	ana.Sh(id, "rm /bin/sh")
	if got := ana.MustCLI("exec", id, "--", "echo", "no shell"); got != "no shell\n" {
		t.Errorf("without a shell, got %q", got)
	}
	wantMention(t, ana.CLI("cp", id+":local", t.TempDir()).Stderr, "no /bin/sh")
	ana.Release(id)
}
