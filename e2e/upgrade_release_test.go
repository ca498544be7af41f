//go:build upgrade

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
)

// releasedCommit is the last release, from which an installation upgrades.
const releasedCommit = "fda509afb78c4cdcedac07eecd032a8ba0413331"

// buildReleased builds the last release from this repository's history, beside
// the program under test, and returns its path. The source's folder is the same
// each time, so that the build cache serves a second run.
var buildReleased = sync.OnceValues(func() (string, error) {
	binary := usherBinary + "-released"
	source, archive := binary+"-source", binary+".tar"
	defer os.RemoveAll(source)
	defer os.Remove(archive)
	if err := os.MkdirAll(source, 0o750); err != nil {
		return "", err
	}
	if err := runIn("..", "git", "archive", "--output", archive, releasedCommit); err != nil {
		return "", fmt.Errorf("the upgrade test needs the released commit; in a shallow clone, run \"git fetch --unshallow\": %w", err)
	}
	if err := runIn(source, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return binary, runIn(source, "go", "build", "-buildvcs=false", "-o", binary, "./cmd/usher")
})

func runIn(dir, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
