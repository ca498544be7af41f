// Package teststack gives tests real Redis, Consul and Nomad servers, and
// proxies that put faults in front of them.
package teststack

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/devstack"
)

// Redis returns a client of an empty server that is the test's own.
func Redis(t testing.TB) redis.UniversalClient {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: RedisServer(t, devstack.RedisOptions{}).Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// RedisServer starts a server that the test may stop and start again.
func RedisServer(t testing.TB, options devstack.RedisOptions) *devstack.Server {
	t.Helper()
	server, err := devstack.StartRedis(t.Context(), t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}
