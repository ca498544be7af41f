package devstack_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestKillingTheCallerEndsEvenAnOrphanedGrandchild(t *testing.T) {
	if log := os.Getenv("CALLER_LOG"); log != "" {
		// This is the caller: its shell leaves a sleep behind, and exits.
		process, err := devstack.StartProcess(devstack.Command{Path: "/bin/sh", Args: []string{"-c", "sleep 600 & echo $!"}, Log: log})
		if err != nil {
			t.Fatal(err)
		}
		<-process.Gone()
		return
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a process adopt orphans")
	}
	log := filepath.Join(t.TempDir(), "log")
	caller := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	caller.Env = append(os.Environ(), "CALLER_LOG="+log)
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	var orphan int
	teststack.Eventually(t, "the orphan runs", func() bool {
		_, err := fmt.Sscan(devstack.Tail(log, 1), &orphan)
		return err == nil && alive(orphan)
	})

	_ = caller.Process.Kill()
	_ = caller.Wait()
	teststack.Eventually(t, "the orphan is gone", func() bool { return !alive(orphan) })
}

func TestAServerThatCannotStartIsReportedWithItsLog(t *testing.T) {
	_, err := devstack.StartRedis(t.Context(), t.TempDir(), devstack.RedisOptions{Config: []string{"no-such-setting yes"}})
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Errorf("got %v, want Redis's own complaint", err)
	}
}

func TestUsherToolsComesFirstAndAMissingProgramSaysWhatToDo(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("USHER_TOOLS", dir)
	if err := os.WriteFile(filepath.Join(dir, "nomad"), nil, 0o700); err != nil {
		t.Fatal(err)
	}
	if path, err := devstack.Find("nomad"); err != nil || filepath.Dir(path) != dir {
		t.Errorf("found %q (error %v), want the one in %s", path, err, dir)
	}
	if _, err := devstack.Find("no-such-program"); err == nil || !strings.Contains(err.Error(), "make tools") {
		t.Errorf("got %v, want advice", err)
	}
}
