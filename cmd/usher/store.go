package main

import (
	"log/slog"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"

	"github.com/usherq/usher/internal/server"
	"github.com/usherq/usher/internal/store/redisconn"
)

// storeFlags is how a command that goes straight to Redis finds an installation.
type storeFlags struct{ url, installation string }

func (f *storeFlags) addTo(flags *pflag.FlagSet, url, usage string) {
	flags.StringVar(&f.url, "redis", url, usage)
	flags.StringVar(&f.installation, "installation", defaultInstallation, "the `name` of the installation in that Redis")
}

func (f storeFlags) with(do func(client redis.UniversalClient, prefix string) error) error {
	prefix, err := server.Prefix(f.installation)
	if err != nil {
		return err
	}
	redisconn.LogTo(slog.New(slog.DiscardHandler))
	client, err := redisconn.Open(f.url)
	if err != nil {
		return err
	}
	defer client.Close()
	return do(client, prefix)
}
