// Package gateway gives services an outside address. The kind "route" writes
// routes to Redis; every replica keeps a copy in memory and forwards by it, so
// traffic still flows while Redis is away.
package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/stages"
)

const (
	tendEvery = time.Second
	syncEvery = 10 * time.Second
	// holdTime covers an ordinary boot, and the check that follows it.
	holdTime = time.Minute
)

// Gateway is one replica's gateway. Even when it is off it has a [Gateway.Kind],
// which says how to turn it on.
type Gateway struct {
	options  Options
	store    store
	front    front
	listener net.Listener // nil when the gateway is off
	// patience is how long a connection waits for an instance that answers.
	patience time.Duration
	// hangUp is how long an instance that is doubted must keep a connection open.
	hangUp time.Duration
	// trusted has the credentials that private routes have let in, which are checked again after trust.
	trusted *lru.Cache[[sha256.Size]byte, admission]
	trust   time.Duration
	// held counts the calls that wait for an instance of any route.
	held atomic.Int64

	// busy has the routes that may be in use, and unbound those whose port is not open yet.
	busy, unbound set[*route]
	sweeper       sweeper

	// syncing is held from reading Redis to changing the table, so that an older
	// reading never replaces a newer one.
	syncing sync.Mutex
	// whole says that the table has every change up to the number seen.
	whole bool
	seen  int64

	mu     sync.RWMutex
	routes map[string]*route // nil once closed
}

// New checks the options and binds the HTTP port. It does not call Redis.
func New(ctx context.Context, client redis.UniversalClient, prefix string, options Options) (*Gateway, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Auth = cmp.Or(options.Auth, &auth.Authenticator{})
	g := &Gateway{options: options, store: store{client, newKeys(prefix)}, patience: holdTime, hangUp: hangUpTime, trust: trustTime}
	if options.Listen == "" {
		if options.Domain != "" || options.Ports != (Ports{}) || options.TLS != nil {
			return nil, errors.New("the gateway's settings have no effect without --gateway-listen")
		}
		return g, nil
	}
	var err error
	if g.front, err = options.front(); err != nil {
		return nil, err
	}
	if g.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", options.Listen); err != nil {
		return nil, fmt.Errorf("--gateway-listen: %w", err)
	}
	if bound, ok := g.listener.Addr().(*net.TCPAddr); ok {
		g.front.port = cmp.Or(g.front.port, bound.Port)
	}
	if options.TLS != nil {
		g.listener = tls.NewListener(g.listener, options.TLS)
	}
	g.routes = map[string]*route{}
	g.trusted, _ = lru.New[[sha256.Size]byte, admission](mostTrusted) // it fails only for no size
	return g, nil
}

// Run forwards traffic until the context ends, and then closes the gateway.
func (g *Gateway) Run(ctx context.Context) {
	if g.listener == nil {
		return
	}
	g.options.Logger.Info("gateway listening", "address", g.listener.Addr().String(), "domain", g.front.domain)
	var loops sync.WaitGroup
	loops.Go(func() { acceptClients(ctx, g.listener, g.serveHTTP) })
	loops.Go(func() { g.follow(ctx) })
	loops.Go(func() { g.every(ctx, tendEvery, g.tend) })
	loops.Go(func() { g.every(ctx, syncEvery, g.catchUp) })
	loops.Go(func() { g.every(ctx, sweepEvery, g.sweep) })
	<-ctx.Done()
	g.Close()
	loops.Wait()
}

// Close frees the gateway's ports and ends its connections. The routes stay in
// Redis for the other replicas.
func (g *Gateway) Close() {
	if g.listener != nil {
		_ = g.listener.Close()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.routes {
		r.close()
	}
	g.routes = nil
}

func (g *Gateway) every(ctx context.Context, interval time.Duration, runOnce func(context.Context) error) {
	wait.Every(ctx, interval, func() { g.report(ctx, runOnce(ctx)) })
}

// report logs an error of background work, all of which is tried again.
func (g *Gateway) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		g.options.Logger.Warn("gateway", "error", err)
	}
}

// tend binds the ports that were busy, and reports use as activity.
func (g *Gateway) tend(ctx context.Context) error {
	g.bindAgain(ctx)
	return g.reportActivity(ctx)
}

// remove takes the request whose route it is, or nil if that is not known.
func (g *Gateway) remove(ctx context.Context, stage string, of *stages.Request) error {
	name, err := g.store.remove(ctx, stage, of)
	if err != nil || name == "" {
		return err
	}
	return g.sync(ctx, name)
}
