// Package health says whether an allocation's services are up and where they
// are, from Consul's checks or Nomad's own. One blocking query for each Consul
// datacenter in use, and a small pool of reads, serve every allocation.
//
// An error means that the answer is not known, never that it is bad.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	callTimeout        = 10 * time.Second
	maxReadConnections = 7
)

// Options configures a Watcher.
type Options struct {
	// Consul says how to reach Consul. Nil reads the CONSUL_* variables.
	// Consul's absence matters only to allocations with services in it.
	Consul *consul.Config
	// Nomad is asked about services with provider = "nomad".
	Nomad *nomad.Client
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Watcher follows the health of the allocations that it has been asked about.
type Watcher struct {
	// Blocking queries have connections of their own, so that however many
	// datacenters there are, they never keep a read waiting.
	consul, blocking *consul.Client
	http             []*http.Client
	nomad            *nomad.Client
	log              *slog.Logger

	// needed tells Run that a datacenter has been added.
	needed wait.Signal
	// watchers are woken by key, never under mu.
	watchers wait.Registry

	mu          sync.Mutex
	datacenters map[string]*datacenter
	subjects    map[string]map[string]*subject // by key, then by allocation
}

// New returns a watcher. It does not call Consul; Run does.
func New(opts Options) (*Watcher, error) {
	reads, readsHTTP, err := dialConsul(opts.Consul, maxReadConnections)
	if err != nil {
		return nil, err
	}
	blocking, blockingHTTP, err := dialConsul(opts.Consul, 0)
	if err != nil {
		return nil, err
	}
	return &Watcher{
		consul:      reads,
		blocking:    blocking,
		http:        []*http.Client{readsHTTP, blockingHTTP},
		nomad:       opts.Nomad,
		log:         cmp.Or(opts.Logger, slog.Default()),
		needed:      wait.NewSignal(),
		datacenters: map[string]*datacenter{},
		subjects:    map[string]map[string]*subject{},
	}, nil
}

// dialConsul makes a client with at most so many connections, or with 0 any number.
func dialConsul(given *consul.Config, connections int) (*consul.Client, *http.Client, error) {
	config := *cmp.Or(given, consul.DefaultConfig())
	config.Transport = cmp.Or(config.Transport, consul.DefaultConfig().Transport).Clone()
	config.Transport.MaxConnsPerHost = connections
	config.Transport.MaxIdleConnsPerHost = maxReadConnections
	if given == nil || given.Transport == nil || given.Transport.TLSClientConfig == nil {
		// Cloning may have made one, which would shut out config.TLSConfig.
		config.Transport.TLSClientConfig = nil
	}
	client, err := consul.NewClient(&config)
	if err != nil {
		return nil, nil, fmt.Errorf("set up the Consul client: %w", err)
	}
	return client, config.HttpClient, nil
}

// Run keeps the answers up to date until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for _, client := range w.http {
		defer client.CloseIdleConnections()
	}
	var loops sync.WaitGroup
	loops.Go(func() { w.followDatacenters(ctx) })
	loops.Go(func() { w.poll(ctx) })
	loops.Wait()
}

// Ping checks that Consul answers and has a leader.
func (w *Watcher) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	leader, err := w.consul.Status().LeaderWithQueryOptions((&consul.QueryOptions{}).WithContext(ctx))
	if err != nil {
		return fmt.Errorf("reach Consul: %w", err)
	}
	if leader == "" {
		return errors.New("reach Consul: it has no leader")
	}
	return nil
}

// Watch calls wake, which must not block, whenever the report on an allocation
// asked about under this key may have changed.
func (w *Watcher) Watch(key string, wake func()) (cancel func()) {
	return w.watchers.Watch(key, wake)
}

// Forget stops following an allocation that has ended.
func (w *Watcher) Forget(key, allocID string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.subjects[key], allocID)
}
