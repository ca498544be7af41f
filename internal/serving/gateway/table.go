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
	if err != nil {
		g.whole = false // a replica of the first release does not log its changes
		return err
	}
	g.install(ctx, name, r)
	return nil
}

// catchUp reads what has changed since it last ran, or else everything.
func (g *Gateway) catchUp(ctx context.Context) error {
	if done, err := g.syncChanged(ctx); done || err != nil {
		return err
	}
	return g.syncAll(ctx)
}

func (g *Gateway) syncChanged(ctx context.Context) (done bool, _ error) {
	g.syncing.Lock()
	defer g.syncing.Unlock()
	if !g.whole {
		return false, nil
	}
	records, number, err := g.store.listSince(ctx, g.seen)
	if records != nil {
		g.installAll(ctx, records, number)
	}
	return records != nil, err
}

func (g *Gateway) syncAll(ctx context.Context) error {
	g.syncing.Lock()
	defer g.syncing.Unlock()
	records, number, err := g.store.list(ctx)
	if g.whole = err == nil; err != nil {
		return err
	}
	for name := range g.table() {
		if _, exists := records[name]; !exists {
			records[name] = nil
		}
	}
	g.installAll(ctx, records, number)
	return nil
}

// installAll closes first, as a new route may have the port of one that is gone.
func (g *Gateway) installAll(ctx context.Context, records map[string]*record, number int64) {
	for _, closing := range []bool{true, false} {
		for name, r := range records {
			if closing == (r == nil) {
				g.install(ctx, name, r)
			}
		}
	}
	g.seen = number
}

// install makes the table agree with a record, which is nil for a route that is
// gone. A route that becomes private is made anew, which ends every call that was
// let in unchecked.
func (g *Gateway) install(ctx context.Context, name string, stored *record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.routes[name]
	if r != nil && (stored == nil || stored.Private != r.private) {
		r.close()
		delete(g.routes, name)
		r = nil
	}
	switch {
	case g.routes == nil || stored == nil:
	case r != nil:
		r.update(*stored)
	default:
		r = g.newRoute(name, *stored)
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
