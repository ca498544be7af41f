package server

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usherq/usher/internal/api"
)

const (
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 2 * time.Second
)

// outages probes the servers that Usher depends on. While one is away, every
// deadline stands still.
type outages struct {
	log *slog.Logger

	mu       sync.Mutex
	away     map[string]bool
	lastAway time.Time
}

func newOutages(log *slog.Logger) *outages { return &outages{log: log, away: map[string]bool{}} }

// probe follows one server until ctx ends. One that is not expected counts only
// once it has answered: a cluster may have no Consul at all.
func (o *outages) probe(ctx context.Context, server api.Dependency, expected bool) {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := server.Ping(attempt)
		cancel()
		if expected = expected || err == nil; expected && ctx.Err() == nil {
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
	case err != nil && !o.away[server]:
		o.log.Warn("a server is away; deadlines stand still", "server", server, "error", err)
	case err == nil && o.away[server]:
		o.log.Info("a server is back", "server", server)
		o.lastAway = time.Now()
	}
	o.away[server] = err != nil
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

func (o *outages) Away() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(o.away)), true)
}

func (o *outages) LastAway() time.Time {
	if o.Away() {
		return time.Now()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lastAway
}
