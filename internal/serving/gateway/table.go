package gateway

import (
	"context"
	"maps"

	"github.com/redis/go-redis/v9"
)

// follow keeps the table current. Messages are only hints: whatever was missed
// is read after each reconnect, and on a timer.
func (g *Gateway) follow(ctx context.Context) {
	subscription := g.store.client.Subscribe(ctx, g.store.keys.changes)
	context.AfterFunc(ctx, func() { _ = subscription.Close() })
	for message := range subscription.ChannelWithSubscriptions() {
		if changed, ok := message.(*redis.Message); ok {
			g.report(ctx, g.sync(ctx, changed.Payload))
		} else {
			g.report(ctx, g.syncAll(ctx))
		}
	}
}

func (g *Gateway) sync(ctx context.Context, name string) error {
	g.syncing.Lock()
	defer g.syncing.Unlock()
	r, err := g.store.get(ctx, name)
	if err == nil {
		g.install(ctx, name, r)
	}
	return err
}

func (g *Gateway) syncAll(ctx context.Context) error {
	g.syncing.Lock()
	defer g.syncing.Unlock()
	records, err := g.store.list(ctx)
	if err != nil {
		return err
	}
	// Closing comes first, as a new route may have the port of one that is gone.
	for name := range g.table() {
		if records[name] == nil {
			g.install(ctx, name, nil)
		}
	}
	for name, r := range records {
		g.install(ctx, name, r)
	}
	return nil
}

// install makes the table agree with a record, which is nil for a route that
// is gone.
func (g *Gateway) install(ctx context.Context, name string, stored *record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.routes[name]
	switch {
	case g.routes == nil:
	case stored == nil && r != nil:
		r.close()
		delete(g.routes, name)
	case stored != nil && r != nil:
		r.update(*stored)
	case stored != nil:
		r = g.newRoute(*stored)
		g.routes[name] = r
		g.bind(ctx, r)
	}
}

func (g *Gateway) table() map[string]*route {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return maps.Clone(g.routes)
}

func (g *Gateway) known(name string) *route {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.routes[name]
}

// find asks Redis about a name that the table lacks, since a client can learn
// an address before this replica hears of it.
func (g *Gateway) find(ctx context.Context, name string) (*route, error) {
	if r := g.known(name); r != nil {
		return r, nil
	}
	// Read without the lock first, so that guesses cannot hold up real changes.
	if stored, err := g.store.get(ctx, name); stored == nil {
		return nil, err
	}
	err := g.sync(ctx, name)
	return g.known(name), err
}
