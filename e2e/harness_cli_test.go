package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// cliResult is what a command did.
type cliResult struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a command that talks to this installation, for a test that
// wants to give it input or follow it. It is killed when the test ends.
func (u *installation) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, usherBinary, args...)
	command.Env = append(append(devstack.Environ(), u.Env()...), "USHER_ADDR="+u.URL(), "USHER_TOKEN="+u.token)
	return command
}

// CLI runs a command to its end, whatever its exit code.
func (u *installation) CLI(args ...string) cliResult {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), 2*teststack.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	command := u.Command(ctx, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil || ctx.Err() != nil || strings.Contains(stderr.String(), "DATA RACE") {
		u.t.Fatalf("usher %s: %v\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
	}
	return cliResult{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// MustCLI runs a command that must succeed, and returns its standard output.
func (u *installation) MustCLI(args ...string) string {
	u.t.Helper()
	result := u.CLI(args...)
	if result.Code != 0 {
		u.t.Fatalf("usher %s exited with %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Push stores a template made of these files; see writeFiles.
func (u *installation) Push(name string, files map[string]string) {
	u.t.Helper()
	u.MustCLI("template", "push", writeFiles(u.t, files), "--name", name)
}

// PushJob stores a template whose one stage, main, runs the job, and whose
// output url is the address of its port http. Blocks are added to its usher.hcl.
func (u *installation) PushJob(name string, job taskJob, blocks ...string) {
	u.t.Helper()
	text := oneStage
	if job.Batch {
		text, _, _ = strings.Cut(oneStage, "output")
	}
	u.Push(name, map[string]string{"usher.hcl": text + strings.Join(blocks, "\n"), "main.nomad.hcl": job.HCL()})
}

const oneStage = `template "test" {}

stage "job" "main" {
  file = "main.nomad.hcl"
}

output "url" {
  value = "http://${stage.main.services.http.address}"
}
`

// writeFiles makes a folder of files, in which @TASK@ becomes the path of the
// test task (internal/stack/teststack/task).
func writeFiles(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "@TASK@", teststack.Task(t))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// openGate lets the tasks go on that were given this path as -gate or -stop-gate.
func openGate(t testing.TB, path string) {
	t.Helper()
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}
