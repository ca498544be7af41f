package api

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestWhateverKeepsTheClientFromRedisIsAnOutage(t *testing.T) {
	for cause, want := range map[error]int{
		fmt.Errorf("%w: slot 16075 master Redis<127.0.0.1:18951 db:0> is fail", redis.ErrClusterTopologyUnhealthy): http.StatusServiceUnavailable,

		errors.New("redis: CLUSTER SHARDS shard has 2 masters and no online owner"):   http.StatusServiceUnavailable,
		errors.New("redis: cluster has no nodes"):                                     http.StatusServiceUnavailable,
		errors.New("redis: all sentinels specified in configuration are unreachable"): http.StatusServiceUnavailable,
		redis.ErrPoolTimeout:               http.StatusServiceUnavailable,
		redis.ErrClosed:                    http.StatusServiceUnavailable,
		redis.Nil:                          http.StatusInternalServerError,
		errors.New("a record is not JSON"): http.StatusInternalServerError,
	} {
		if got := problemFor(fmt.Errorf("resolve template redis: %w", cause)); got.Status != want {
			t.Errorf("%v gives %d, want %d", cause, got.Status, want)
		}
	}
}
