package server

import (
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/usherq/usher/internal/engine/collect"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/serving/limits"
)

// Options configures a replica. Nomad and Consul are found through the same
// variables as in their own tools.
type Options struct {
	// Listen is the API's HOST:PORT, and Advertise the URL at which modules and
	// tasks reach it. That defaults to the address listened on.
	Listen, Advertise string
	// Installation keeps this Usher's keys and jobs apart from another's.
	Installation string

	Redis string
	// RedisReplicas must have a request before it is acknowledged.
	RedisReplicas int
	// Lease is how long a dead replica keeps its work.
	Lease      time.Duration
	SweepEvery time.Duration
	// HTTPAllow lists the hosts that stages of the kind "http" may call.
	HTTPAllow []string
	// Store is where logs and files are kept, and Kept bounds them.
	Store string
	Kept  collect.Limits

	Access
	// Limits bounds what a client can take of this replica, and Sizes what an environment stores.
	Limits limits.Options
	Sizes  decide.Sizes

	Version string
	Logger  *slog.Logger
}

var installationPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,31}$`)

// Prefix returns what an installation's keys in Redis begin with.
func Prefix(installation string) (string, error) {
	if !installationPattern.MatchString(installation) {
		return "", fmt.Errorf("an installation's name has up to 32 lower-case letters, digits and dashes, not %q", installation)
	}
	return "{" + installation + "}:", nil
}
