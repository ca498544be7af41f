package redisconn

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Primary returns a client of the one server that has the keys with a prefix.
func Primary(ctx context.Context, client redis.UniversalClient, prefix string) (redis.UniversalClient, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, prefix)
	}
	return client, nil
}
