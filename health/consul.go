package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
	"golang.org/x/time/rate"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// A short wait bounds what an index that is too high can hide, and how
	// long a frozen Consul goes unnoticed.
	blockFor   = 5 * time.Second
	retryPause = 500 * time.Millisecond
	// Queries a second, when the replies bring news and when they do not.
	queryRate, fruitlessRate, queryBurst = 50, 4, 10

	servicePrefix = "_nomad-task-"
	uuidLength    = 36
	sidecarSuffix = "-sidecar-proxy"
)

var errNotSynced = errors.New("still connecting to Consul")

// digest changes whenever any check does, whatever the reply's index says.
type digest struct{ checks, indexes uint64 }

func (w *Watcher) followConsul(ctx context.Context, dc *datacenter) {
	all := rate.NewLimiter(queryRate, queryBurst)
	fruitless := rate.NewLimiter(fruitlessRate, queryBurst)
	var index uint64
	var before digest
	for all.Wait(ctx) == nil {
		next, now, err := w.runOnce(ctx, dc, index)
		switch {
		case err != nil:
			wait.For(ctx, retryPause)
		case now == before:
			_ = fruitless.Wait(ctx) // It fails only when ctx ends, as the loop then does.
		}
		if next < index {
			next = 0 // Consul was restored or replaced: start again.
		}
		index, before = next, now
	}
}

// runOnce waits for a datacenter's checks to pass the index, and takes them in.
func (w *Watcher) runOnce(ctx context.Context, dc *datacenter, index uint64) (uint64, digest, error) {
	queryCtx, cancel := context.WithTimeout(ctx, blockFor+callTimeout)
	defer cancel()
	q := &consul.QueryOptions{Datacenter: dc.name, WaitIndex: index, WaitTime: blockFor}
	listed, meta, err := w.blocking.Health().State(consul.HealthAny, q.WithContext(queryCtx))
	if err != nil {
		if ctx.Err() == nil {
			w.loseConsul(dc, err)
		}
		return 0, digest{}, err
	}
	var sum digest
	checks := map[string][]check{}
	for _, c := range listed {
		sum.checks++
		sum.indexes += c.ModifyIndex
		if alloc, ok := allocationOf(c.ServiceID); ok {
			checks[alloc] = append(checks[alloc], check{
				name: c.Name, status: c.Status, output: c.Output, node: c.Node,
				extra: strings.HasSuffix(c.ServiceID, sidecarSuffix) || strings.HasPrefix(c.CheckID, consul.ServiceMaintPrefix),
			})
		}
	}
	w.takeChecks(dc, checks)
	return max(meta.LastIndex, 1), sum, nil
}

// allocationOf goes by a service's ID, since requests share service names.
func allocationOf(serviceID string) (string, bool) {
	rest, ok := strings.CutPrefix(serviceID, servicePrefix)
	if !ok || len(rest) < uuidLength {
		return "", false
	}
	return rest[:uuidLength], true
}

func (w *Watcher) loseConsul(dc *datacenter, err error) {
	var keys []string
	w.mu.Lock()
	if dc.stale == nil || errors.Is(dc.stale, errNotSynced) {
		w.log.Warn("Consul is away", "datacenter", dc.name, "error", err)
		keys = w.keysWithNews(dc, func(string) bool { return true })
	}
	dc.setStale(fmt.Errorf("no contact with %s: %w", dc, err))
	w.mu.Unlock()
	w.watchers.Wake(keys...)
}

func (w *Watcher) takeChecks(dc *datacenter, checks map[string][]check) {
	w.mu.Lock()
	returned := dc.stale != nil
	if returned && !errors.Is(dc.stale, errNotSynced) {
		w.log.Info("Consul is back", "datacenter", dc.name)
		dc.back = time.Now()
	}
	keys := w.keysWithNews(dc, func(id string) bool { return returned || !slices.Equal(dc.checks[id], checks[id]) })
	dc.setStale(nil)
	dc.checks = checks
	w.mu.Unlock()
	w.watchers.Wake(keys...)
}

// readConsul finds an allocation's services among its node's, which works
// whatever their names became when the node interpolated them.
func (w *Watcher) readConsul(ctx context.Context, t Target) ([]Address, error) {
	node, allocID := t.ConsulNode, t.AllocID
	q := &consul.QueryOptions{Datacenter: t.ConsulDatacenter, Filter: fmt.Sprintf("ID matches %q", "^"+servicePrefix+allocID)}
	listed, _, err := w.consul.Catalog().Node(node, q.WithContext(ctx))
	if err != nil {
		return nil, fmt.Errorf("read the services of node %s from Consul: %w", node, err)
	}
	if listed == nil || listed.Node == nil {
		return nil, nil
	}
	var found []Address
	for id, service := range listed.Services {
		if owner, _ := allocationOf(id); owner != allocID || strings.HasSuffix(id, sidecarSuffix) {
			continue
		}
		address := Address{Name: service.Service, Host: service.Address, Port: service.Port, id: id}
		if address.Host == "" {
			address.Host = listed.Node.Address
		}
		found = append(found, address)
	}
	return found, nil
}
