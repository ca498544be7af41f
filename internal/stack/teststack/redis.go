// Package teststack gives tests real Redis, Consul and Nomad servers, and
// proxies that put faults in front of them.
package teststack

import (
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
)

// Redis returns a client of an empty server that is the test's own. With
// USHER_TEST_CLUSTER set it is a Cluster of one node, which refuses a command
// whose keys lie in several slots but takes 2 s to start.
func Redis(t testing.TB) redis.UniversalClient {
	t.Helper()
	if os.Getenv("USHER_TEST_CLUSTER") != "" {
		return loneCluster(t)
	}
	// A call that timed out in a stall of the machine would be sent twice.
	client := redis.NewClient(&redis.Options{Addr: RedisServer(t, devstack.RedisOptions{}).Addr, ReadTimeout: Patience})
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

func loneCluster(t testing.TB) redis.UniversalClient {
	g := &RedisGroup{t: t}
	server := g.add("cluster-enabled yes", "cluster-announce-ip 127.0.0.1")
	g.must(g.clients[0].ClusterAddSlotsRange(t.Context(), 0, clusterSlots-1))
	Eventually(t, "the cluster serves", func() bool {
		return strings.Contains(g.clients[0].ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}})
	t.Cleanup(func() { _ = client.Close() })
	return client
}
