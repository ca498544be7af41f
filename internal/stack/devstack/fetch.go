package devstack

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

//go:embed fetch.sh
var fetchFunctions string

// FetchMissing makes sure that a stack finds its programs. If Nomad, Consul or Redis is
// missing it puts all three into the user's cache folder, since their versions
// must suit each other, and points $USHER_TOOLS there. Whoever has set that
// variable has chosen the programs, so nothing is fetched then.
func FetchMissing(ctx context.Context, options Options, progress io.Writer) error {
	_, noNomad := Find("nomad")
	_, noConsul := Find("consul")
	_, noRedis := findRedis()
	var steps string
	if noRedis != nil || noNomad != nil && !options.NewNomad || noConsul != nil && !options.NoConsul {
		steps = "servers\n"
	}
	if _, noNewNomad := findNewNomad(); options.NewNomad && noNewNomad != nil {
		steps += "nomad_new\n"
	}
	if steps == "" || os.Getenv(toolsVariable) != "" {
		return nil
	}
	cache, err := os.UserCacheDir()
	dir := filepath.Join(cache, "usher")
	if err == nil {
		err = fetch(ctx, dir, steps, progress)
	}
	if err != nil {
		return fmt.Errorf("fetch Nomad, Consul and Redis: %w; or put them on PATH, or their folder in $%s", err, toolsVariable)
	}
	return os.Setenv(toolsVariable, dir)
}

func fetch(ctx context.Context, dir, steps string, progress io.Writer) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Two first starts at once would remove each other's half-made folder.
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}

	script := exec.CommandContext(ctx, "/bin/sh", "-euc", fetchFunctions+steps+"finish\n")
	script.Env = append(os.Environ(), "tools="+dir)
	script.Stdout, script.Stderr, script.WaitDelay = progress, progress, time.Second
	return script.Run()
}
