package teststack

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
)

const clusterSlots = 16384

// RedisGroup is a real Sentinel or Cluster deployment.
type RedisGroup struct {
	URL     string // as internal/store/redisconn takes it
	Servers []*devstack.Server

	t       testing.TB
	clients []*redis.Client
}

// Sentinel starts a primary, a replica and three Sentinels that fail over
// about 2 s after the primary goes.
func Sentinel(t testing.TB) *RedisGroup {
	t.Helper()
	g := &RedisGroup{t: t}
	host, port, _ := net.SplitHostPort(g.add().Addr)
	g.add("replicaof " + host + " " + port)
	Eventually(t, "the replica follows the primary", func() bool { return g.follows(1) })

	var sentinels []string
	for range 3 {
		sentinels = append(sentinels, RedisServer(t, devstack.RedisOptions{Sentinel: true, Config: []string{
			"sentinel monitor usher " + host + " " + port + " 2",
			"sentinel down-after-milliseconds usher 1500",
			"sentinel failover-timeout usher 4000",
		}}).Addr)
	}
	for _, addr := range sentinels {
		sentinel := redis.NewSentinelClient(&redis.Options{Addr: addr})
		Eventually(t, "the Sentinels know each other and the replica", func() bool {
			known := sentinel.Master(t.Context(), "usher").Val()
			return known["num-other-sentinels"] == "2" && known["num-slaves"] == "1"
		})
		_ = sentinel.Close()
	}
	g.URL = "redis+sentinel://" + strings.Join(sentinels, ",") + "/usher"
	return g
}

// Cluster starts three primaries, each with a replica.
func Cluster(t testing.TB) *RedisGroup {
	t.Helper()
	const shards = 3
	g := &RedisGroup{t: t}
	var addrs []string
	for range 2 * shards {
		addrs = append(addrs, g.add("cluster-enabled yes", "cluster-node-timeout 2000", "cluster-replica-validity-factor 0").Addr)
	}
	for i, client := range g.clients {
		if i < shards {
			g.must(client.Do(t.Context(), "cluster", "set-config-epoch", i+1))
			g.must(client.ClusterAddSlotsRange(t.Context(), i*clusterSlots/shards, (i+1)*clusterSlots/shards-1))
		}
		for _, earlier := range addrs[:i] {
			addr, _ := net.ResolveTCPAddr("tcp", earlier)
			g.must(client.Do(t.Context(), "cluster", "meet", addr.IP.String(), addr.Port, addr.Port+1))
		}
	}
	for i, replica := range g.clients[shards:] {
		primary := g.clients[i].ClusterMyID(t.Context()).Val()
		Eventually(t, "a replica meets its primary", func() bool { return replica.ClusterReplicate(t.Context(), primary).Err() == nil })
	}
	for i, client := range g.clients {
		Eventually(t, "the cluster is whole", func() bool {
			return strings.Contains(client.ClusterInfo(t.Context()).Val(), "cluster_state:ok") &&
				strings.Count(client.ClusterNodes(t.Context()).Val(), "slave") == shards && (i < shards || g.follows(i))
		})
	}
	g.URL = "redis+cluster://" + strings.Join(addrs[:shards], ",")
	return g
}

// Primary returns the running primary that holds keys, once its replica has them all.
func (g *RedisGroup) Primary() *devstack.Server {
	g.t.Helper()
	var i int
	Eventually(g.t, "a primary with keys, and a replica that has caught up", func() bool {
		i = slices.IndexFunc(g.clients, func(client *redis.Client) bool {
			info := client.InfoMap(g.t.Context(), "replication", "keyspace").Val()
			replication := info["Replication"]
			return replication["role"] == "master" && len(info["Keyspace"]) > 0 && g.copied(replication)
		})
		return i >= 0
	})
	return g.Servers[i]
}

// copied reports whether some replica has all that a primary had written.
func (g *RedisGroup) copied(primary map[string]string) bool {
	offset := func(info map[string]string) (n int) {
		_, _ = fmt.Sscan(info["master_repl_offset"], &n)
		return n
	}
	return slices.ContainsFunc(g.clients, func(client *redis.Client) bool {
		replica := client.InfoMap(g.t.Context(), "replication").Val()["Replication"]
		return replica["role"] == "slave" && replica["master_replid"] == primary["master_replid"] && offset(replica) >= offset(primary)
	})
}

// add starts a server. Its frequent pings keep a replica's offset above zero,
// without which a Cluster will not promote it.
func (g *RedisGroup) add(config ...string) *devstack.Server {
	server := RedisServer(g.t, devstack.RedisOptions{Config: append(config, "repl-ping-replica-period 1")})
	client := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, DialerRetries: 1})
	g.t.Cleanup(func() { _ = client.Close() })
	g.Servers, g.clients = append(g.Servers, server), append(g.clients, client)
	return server
}

func (g *RedisGroup) follows(i int) bool {
	return strings.Contains(g.clients[i].Info(g.t.Context(), "replication").Val(), "master_link_status:up")
}

func (g *RedisGroup) must(command redis.Cmder) {
	g.t.Helper()
	if err := command.Err(); err != nil {
		g.t.Fatalf("%v: %v", command.Args(), err)
	}
}
