package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/store/backup"
	"github.com/usherq/usher/queue"
)

func (f storeFlags) withBackup(do func(backup.Options) error) error {
	return f.with(func(client redis.UniversalClient, prefix string) error {
		return do(backup.Options{Redis: client, Prefix: prefix, Installation: f.installation, Format: queue.Format})
	})
}

func backupCommand(a *app) *cobra.Command {
	var store storeFlags
	var noPause bool
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy everything that Usher keeps in Redis to a file",
		Long: `Copy an installation's requests, templates, settings and keys to a file, as they are
at one instant. Redis takes no writes meanwhile, from anyone; to Usher that is an
outage. The file holds secrets.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return store.withBackup(func(options backup.Options) error {
				keys, err := writeBackup(cmd.Context(), options, args[0], !noPause)
				if err != nil {
					return err
				}
				return a.show(map[string]any{"file": args[0], "keys": keys}, func() { a.say("Wrote %d keys to %s.", keys, args[0]) })
			})
		},
	}
	store.addTo(command.Flags(), defaultRedis, "the `URL` of Redis, as for usher serve")
	command.Flags().BoolVar(&noPause, "no-pause", false, "do not pause Redis; every replica must be stopped")
	return command
}

// writeBackup leaves any earlier file as it is until the new one is whole.
func writeBackup(ctx context.Context, options backup.Options, path string, pause bool) (int, error) {
	list, err := queue.New(queue.Options{Redis: options.Redis, Prefix: options.Prefix})
	if err == nil {
		err = list.Ping(ctx) // a newer format must not be labelled as this one
	}
	if err != nil {
		return 0, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	keys, err := backup.Write(ctx, options, file, pause)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return keys, os.Rename(file.Name(), path)
}

func restoreCommand(a *app) *cobra.Command {
	var store storeFlags
	var replace bool
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into Redis",
		Long: `Put a file from usher backup into Redis. Stop every replica first. When they start,
they adopt the jobs that still run, end the requests whose jobs are gone, and report
any newer jobs as orphans.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			return store.withBackup(func(options backup.Options) error {
				header, keys, err := backup.Restore(cmd.Context(), options, file, replace)
				if err != nil {
					return fmt.Errorf("%s: %w", args[0], err)
				}
				return a.show(map[string]any{"taken": header.Taken, "keys": keys}, func() {
					a.say("Restored %d keys, as they were at %s.", keys, header.Taken.Format(time.RFC3339))
				})
			})
		},
	}
	store.addTo(command.Flags(), defaultRedis, "the `URL` of Redis, as for usher serve")
	command.Flags().BoolVar(&replace, "discard-existing", false, "discard what Redis has of the installation")
	return command
}
