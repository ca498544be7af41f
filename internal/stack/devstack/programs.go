package devstack

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const toolsVariable = "USHER_TOOLS"

// Find returns the absolute path of a program such as "nomad". It looks in
// $USHER_TOOLS, then in .tools/bin at or above the working directory or the
// running binary, then on PATH.
func Find(program string) (string, error) {
	dirs := toolDirs("bin")
	if dir := os.Getenv(toolsVariable); dir != "" {
		dirs = append([]string{dir, filepath.Join(dir, "bin")}, dirs...)
	}
	if path, ok := firstIn(dirs, program); ok {
		return path, nil
	}
	if path, err := exec.LookPath(program); err == nil {
		return filepath.Abs(path)
	}
	return "", fmt.Errorf("%s is not in $USHER_TOOLS, in .tools/bin or on PATH; "+
		"install it, or run `make tools` in Usher's source folder", program)
}

func findRedis() (string, error) {
	program, err := Find("redis-server")
	if err == nil {
		return program, nil
	}
	if valkey, err := Find("valkey-server"); err == nil {
		return valkey, nil
	}
	return "", err
}

// findNewNomad has no fall-back to PATH, whose Nomad could be of any version.
func findNewNomad() (string, error) {
	dirs := toolDirs("nomad-new", "bin")
	if dir := os.Getenv(toolsVariable); dir != "" {
		dirs = append([]string{filepath.Join(dir, "nomad-new", "bin"), filepath.Join(dir, "..", "nomad-new", "bin")}, dirs...)
	}
	if path, ok := firstIn(dirs, "nomad"); ok {
		return path, nil
	}
	return "", fmt.Errorf("the newer Nomad is not in nomad-new/bin below $USHER_TOOLS or .tools; "+
		"unset that variable, or run `make test-tools` in Usher's source folder: %w", exec.ErrNotFound)
}

func toolDirs(below ...string) []string {
	var starts, dirs []string
	if dir, err := os.Getwd(); err == nil {
		starts = append(starts, dir)
	}
	if self, err := os.Executable(); err == nil {
		starts = append(starts, filepath.Dir(self))
	}
	for _, dir := range starts {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			dirs = append(dirs, filepath.Join(dir, ".tools", filepath.Join(below...)))
		}
	}
	return dirs
}

func firstIn(dirs []string, program string) (string, bool) {
	for _, dir := range dirs {
		path, err := filepath.Abs(filepath.Join(dir, program))
		if err != nil {
			continue
		}
		if _, err := exec.LookPath(path); err == nil {
			return path, true
		}
	}
	return "", false
}
