package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/server"
)

const (
	defaultRedis        = "redis://127.0.0.1:6379"
	defaultInstallation = "usher"
)

// serveFlags configures a replica.
type serveFlags struct {
	server.Options
	logLevel string
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Listen, "listen", "127.0.0.1:4700", "the `HOST:PORT` of the API")
	flags.StringVar(&f.Advertise, "advertise", "", "the `URL` at which modules and tasks reach the API (default: the address listened on)")
	flags.StringVar(&f.Installation, "installation", defaultInstallation, "the `name` that keeps this Usher's keys and jobs apart from another's")
	flags.StringVar(&f.Redis, "redis", defaultRedis, "the `URL` of a Redis server, Sentinel or Cluster")
	flags.IntVar(&f.RedisReplicas, "redis-replicas", 0, "how many Redis replicas must have a request before it is acknowledged")
	durationFlag(flags, &f.Lease, "takeover", 4*time.Second, "how long a dead replica keeps its work")
	durationFlag(flags, &f.SweepEvery, "sweep-every", 10*time.Second, "the time between looks for jobs that should not be running")
	flags.StringSliceVar(&f.HTTPAllow, "http-allow", nil, "the `hosts` that stages of the kind http may call")
	registerAccess(flags, &f.Access)
	registerLimits(flags, &f.Options)
	registerStore(flags, &f.Options)
	flags.StringVar(&f.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
}

// server makes the replica. With --json, it logs JSON.
func (f *serveFlags) server(ctx context.Context, a *app) (*server.Server, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, &exitError{exitUsage, fmt.Errorf("--log-level takes debug, info, warn or error, not %q", f.logLevel)}
	}
	if err := errors.Join(checkLimits(&f.Options), completeStore(&f.Options)); err != nil {
		return nil, &exitError{exitUsage, err}
	}
	options := &slog.HandlerOptions{Level: level}
	f.Version, f.Logger = buildVersion(), slog.New(slog.NewTextHandler(a.stderr, options))
	if a.json {
		f.Logger = slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	tuneCollector()
	return server.New(ctx, f.Options)
}

func serveCommand(a *app) *cobra.Command {
	var flags serveFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a replica of Usher",
		Long: `Run a replica of Usher. Replicas are equal: run any number on the same Redis.
Nomad and Consul are found through NOMAD_ADDR, CONSUL_HTTP_ADDR and the other
variables of their own tools. SIGTERM hands the replica's work over at once.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			replica, err := flags.server(cmd.Context(), a)
			if err != nil {
				return err
			}
			return replica.Run(cmd.Context())
		},
	}
	flags.register(command.Flags())
	return command
}
