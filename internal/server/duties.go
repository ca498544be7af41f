package server

import (
	"context"
	"crypto/rand"
	_ "embed"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
)

var (
	//go:embed reach.lua
	reachSource string
	reachScript = redis.NewScript(reachSource)
)

// duties are the services that need Nomad and Consul, and that another replica
// takes over at once when they end. A replica stands down from them for as long
// as another reaches more. When a server is away for all, each carries on.
type duties struct {
	redis   redis.UniversalClient
	key, id string
	outages *outages
	log     *slog.Logger

	services  []func(context.Context)
	stoodDown atomic.Bool
}

func newDuties(client redis.UniversalClient, prefix string, outages *outages, log *slog.Logger) *duties {
	return &duties{redis: client, key: prefix + "replicas", id: rand.Text(), outages: outages, log: log}
}

func (d *duties) add(services ...func(context.Context)) { d.services = append(d.services, services...) }

// run runs the services, except while this replica has stood down, until ctx ends.
func (d *duties) run(ctx context.Context) {
	stop := d.start(ctx)
	defer func() { stop() }()
	defer d.withdraw(ctx)

	var standing standing
	for wait.For(ctx, probeInterval) {
		own, best, ok := d.compare(ctx)
		if ok {
			standing.update(own, best, time.Now())
		}
		switch {
		case standing.down && !d.stoodDown.Load():
			d.log.Warn("standing down: another replica reaches a server that this one does not, and takes its work",
				"server", map[reach]string{reachesNothing: nomadServer, reachesNomad: consulServer}[own])
			stop()
			d.stoodDown.Store(true)
		case !standing.down && d.stoodDown.Load():
			d.log.Info("taking work again: no other replica reaches more than this one")
			stop = d.start(ctx)
			d.stoodDown.Store(false)
		}
	}
}

// start runs the services until stop is called, which waits for them to hand over.
func (d *duties) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, service := range d.services {
		running.Go(func() { service(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// compare tells the other replicas what this one reaches, and learns the most
// that any of them does. It fails while Redis is away or has a newer format.
func (d *duties) compare(ctx context.Context) (own, best reach, ok bool) {
	if d.outages.isAway(redisServer) {
		return 0, 0, false
	}
	own = d.outages.measureReach()
	best, err := d.announce(ctx, own)
	if best == reachesNomadAndConsul {
		d.outages.expect(consulServer)
	}
	return own, best, err == nil
}

func (d *duties) announce(ctx context.Context, own reach) (best reach, err error) {
	n, err := reachScript.Run(ctx, d.redis, []string{d.key}, d.id, int(own), reachLife.Milliseconds()).Int()
	return reach(n), err
}

// withdraw lets a replica that stood down for this one take work again at once.
func (d *duties) withdraw(ctx context.Context) {
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if !d.outages.isAway(redisServer) {
		_, _ = d.announce(parting, reachesNothing) // if this fails, its word lapses
	}
}
