package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// usherBinary is the program under test.
var usherBinary string

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them can run than there are cores.
	// A -parallel on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", strconv.Itoa(min(3*runtime.NumCPU(), 12))); err != nil {
		log.Fatal(err)
	}
	if err := buildUsher(); err != nil {
		log.Fatal(err)
	}
	teststack.Main(m)
}

// dependOnSources keeps go test from reusing a result after the binary's
// sources have changed. It cannot see them through imports, but it does watch
// the folders that a running test lists.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir("..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".tools", "bin", "node_modules"}, entry.Name()) {
			return fs.SkipDir
		}
		return nil
	})
})

// buildUsher builds into bin/e2e, where go build relinks only after a change.
// The binary has the race detector if the tests do.
func buildUsher() (err error) {
	args, folder := []string{"build", "-buildvcs=false"}, "plain"
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, folder = append(args, "-race"), "race"
	}
	if usherBinary, err = filepath.Abs(filepath.Join("..", "bin", "e2e", folder, "usher")); err != nil {
		return err
	}
	if output, err := exec.Command("go", append(args, "-o", usherBinary, "../cmd/usher")...).CombinedOutput(); err != nil {
		return fmt.Errorf("build usher: %w\n%s", err, output)
	}
	return os.Setenv("GORACE", "atexit_sleep_ms=0")
}
