package teststack

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

//go:embed task/main.go
var taskSource []byte

// Task returns the path of a small program for raw_exec jobs to run. Its flags
// and routes are listed in task/main.go.
func Task(t testing.TB) string {
	t.Helper()
	path, err := buildTask()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// The program is kept in the user's cache under the hash of its source, so
// that every package's tests share one build.
var buildTask = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "usher-tests", fmt.Sprintf("task-%.6x", sha256.Sum256(taskSource)))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	unfinished := fmt.Sprint(path, ".", os.Getpid())
	build := exec.Command("go", "build", "-race=false", "-o", unfinished, "github.com/usherq/usher/internal/stack/teststack/task")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the test task: %w\n%s", err, output)
	}
	return path, os.Rename(unfinished, path)
})
