// Package health says whether an allocation's services are up and where they
// are, from Consul's checks or Nomad's own. One blocking query and a small
// pool of reads serve every allocation.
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
)

const (
	callTimeout    = 10 * time.Second
	maxConnections = 8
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
	consul *consul.Client
	http   *http.Client
	nomad  *nomad.Client
	log    *slog.Logger

	mu sync.Mutex
	// stale is why checks cannot be trusted, if they cannot, and back is when
	// Consul last returned from an outage.
	stale   error
	back    time.Time
	checks  map[string][]check // Consul's, by allocation
	watches map[string]*watch
}

// watch is who watches one key, and the allocations asked about under it.
type watch struct {
	wakers map[*func()]struct{}
	allocs map[string]*subject
}

// New returns a watcher. It does not call Consul; Run does.
func New(opts Options) (*Watcher, error) {
	config := *cmp.Or(opts.Consul, consul.DefaultConfig())
	config.Transport = cmp.Or(config.Transport, consul.DefaultConfig().Transport).Clone()
	config.Transport.MaxConnsPerHost = maxConnections
	config.Transport.MaxIdleConnsPerHost = maxConnections
	if opts.Consul == nil || opts.Consul.Transport == nil || opts.Consul.Transport.TLSClientConfig == nil {
		// Cloning may have made one, which would shut out config.TLSConfig.
		config.Transport.TLSClientConfig = nil
	}
	client, err := consul.NewClient(&config)
	if err != nil {
		return nil, fmt.Errorf("set up the Consul client: %w", err)
	}
	return &Watcher{
		consul:  client,
		http:    config.HttpClient,
		nomad:   opts.Nomad,
		log:     cmp.Or(opts.Logger, slog.Default()),
		stale:   errNotSynced,
		watches: map[string]*watch{},
	}, nil
}

// Run keeps the answers up to date until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	defer w.http.CloseIdleConnections()
	var loops sync.WaitGroup
	loops.Go(func() { w.followConsul(ctx) })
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
	w.mu.Lock()
	defer w.mu.Unlock()
	watched := w.watchOf(key)
	watched.wakers[&wake] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(watched.wakers, &wake)
	}
}

// Forget stops following an allocation that has ended.
func (w *Watcher) Forget(key, allocID string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if watched := w.watches[key]; watched != nil {
		delete(watched.allocs, allocID)
	}
}

func (w *Watcher) watchOf(key string) *watch {
	if w.watches[key] == nil {
		w.watches[key] = &watch{wakers: map[*func()]struct{}{}, allocs: map[string]*subject{}}
	}
	return w.watches[key]
}

func (s *watch) appendWakers(due []func()) []func() {
	for wake := range s.wakers {
		due = append(due, *wake)
	}
	return due
}

func wakeAll(due []func()) {
	for _, wake := range due {
		wake()
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
