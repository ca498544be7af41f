package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usherq/usher/internal/serving/api"
)

const (
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 2 * time.Second
)

// The servers, by the names that /readyz, the log and the metrics give them.
const (
	redisServer  = "redis"
	nomadServer  = "nomad"
	consulServer = "consul"
)

// outages probes the servers that Usher depends on. While one is away, the
// deadlines that depend on it stand still.
type outages struct {
	log *slog.Logger

	mu sync.Mutex
	// away has the servers that are expected and have been probed.
	away map[string]bool
	// expected lacks Consul until some replica has reached it: a cluster may have none.
	expected map[string]bool
	lastAway time.Time
}

func newOutages(log *slog.Logger) *outages {
	return &outages{log: log, away: map[string]bool{}, expected: map[string]bool{redisServer: true, nomadServer: true}}
}

func (o *outages) expect(server string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.expected[server] = true
}

// probe follows one server until ctx ends.
func (o *outages) probe(ctx context.Context, server api.Dependency) {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := server.Ping(attempt)
		cancel()
		if ctx.Err() == nil {
			o.note(server.Name, err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (o *outages) note(server string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err != nil && !o.expected[server]:
		return
	case err != nil && !o.away[server]:
		o.log.Warn("a server is away; deadlines that depend on it stand still", "server", server, "error", err)
	case err == nil && o.away[server]:
		o.log.Info("a server is back", "server", server)
		o.lastAway = time.Now()
	}
	o.away[server], o.expected[server] = err != nil, true
}

var serverUp = prometheus.NewDesc("usher_server_up", "Whether this replica can reach a server.", []string{"server"}, nil)

func (o *outages) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- serverUp }

func (o *outages) Collect(metrics chan<- prometheus.Metric) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for server, away := range o.away {
		metrics <- prometheus.MustNewConstMetric(serverUp, prometheus.GaugeValue, map[bool]float64{false: 1}[away], server)
	}
}

// Away reports whether Redis or Nomad is away, without which no environment makes progress.
func (o *outages) Away() bool { return o.isAway(redisServer) || o.isAway(nomadServer) }

// ConsulAway reports whether Consul is away, which holds up only the environments that use it.
func (o *outages) ConsulAway() bool { return o.isAway(consulServer) }

// LastAway returns the last moment at which any of the three was away.
func (o *outages) LastAway() time.Time {
	if o.Away() || o.ConsulAway() {
		return time.Now()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lastAway
}

func (o *outages) isAway(server string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.away[server]
}

// measureReach counts only the servers that have answered their last probe.
func (o *outages) measureReach() reach {
	o.mu.Lock()
	defer o.mu.Unlock()
	answers := func(server string) bool {
		away, probed := o.away[server]
		return probed && !away
	}
	switch {
	case !answers(nomadServer):
		return reachesNothing
	case !answers(consulServer):
		return reachesNomad
	default:
		return reachesNomadAndConsul
	}
}
