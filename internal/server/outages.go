package server

import (
	"context"
	"log/slog"
	"sync"
	"time"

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
		o.away[server] = true
	case err == nil && o.away[server]:
		o.log.Info("a server is back", "server", server)
		delete(o.away, server)
		o.lastAway = time.Now()
	}
}

func (o *outages) Away() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.away) > 0
}

func (o *outages) LastAway() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.away) > 0 {
		return time.Now()
	}
	return o.lastAway
}
