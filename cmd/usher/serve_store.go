package main

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/engine/collect"
	"github.com/usherq/usher/internal/server"
)

func registerStore(flags *pflag.FlagSet, o *server.Options) {
	flags.StringVar(&o.Store, "store", "", "where logs and files are kept: a folder, or a `URL` such as s3://BUCKET/PREFIX?endpoint=https://HOST (default: ~/.local/state/usher)")
	durationFlag(flags, &o.Kept.Wait, "store-wait", collect.Defaults.Wait, "how long a finished batch waits for a store or a node that is away, before its files are given up")
	flags.Int64Var(&o.Kept.Result, "result-bytes", collect.Defaults.Result, "the `bytes` that one stage's result may have")
	flags.Int64Var(&o.Kept.Files, "files-bytes", collect.Defaults.Files, "the `bytes` that one stage's files may have together")
	flags.Int64Var(&o.Kept.Log, "log-bytes", collect.Defaults.Log, "the `bytes` that are kept of the end of each stream of a task")
}

// completeStore checks those flags, and fills in the default folder.
func completeStore(o *server.Options) error {
	if min(o.Kept.Result, o.Kept.Files, o.Kept.Log) <= 0 || o.Kept.Wait < 0 {
		return errors.New("--result-bytes, --files-bytes and --log-bytes must be above 0, and --store-wait cannot be negative")
	}
	if o.Store == "" {
		home, _ := os.UserHomeDir() // Without one, the folder is below the working directory.
		o.Store = filepath.Join(home, ".local", "state", "usher")
	}
	return nil
}
