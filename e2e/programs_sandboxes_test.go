//go:build programs

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestGuideToSandboxesRunsAScriptFromTheShellAndFromGo(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "run")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "../examples/sandboxes/run").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	g := startGuide(t, "docs/guides/sandboxes.md")
	g.sh.Run(g.Take("template push"))
	g.sh.ComesToShow(g.Take("usher pool"), g.Take("READY"))

	g.sh.Run(g.Take("usher submit"))
	g.sh.Shows(g.Take("usher exec"), g.Take("42"))
	g.sh.Run(g.Take("usher release"))

	fromGo, hello := g.Take("go run"), g.Take("hello from")
	run := func() string { return g.sh.Shows(fromGo, hello, "go run ./examples/sandboxes/run", "'"+program+"'") }
	if first, second := run(), run(); first == second {
		t.Errorf("two runs had the same sandbox: %s", first)
	}
	wantMention(t, g.sh.Run("echo 'exit 3' | '"+program+"' || echo it failed"), "it failed")
	wantNoMention(t, g.sh.Run("usher status"), "claimed")
}
