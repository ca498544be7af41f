// Package registry keeps facts about nodes and environments in Redis and finds
// keys by them.
//
// There is one kind of record, the entry: a key, a path, and perhaps a JSON
// value. Numbers and positions are entries whose values are indexed as well;
// plain values and the members of sets are entries at fixed paths. So times,
// expiry, ownership and watches work alike for all of them.
package registry

import (
	_ "embed"
	"sync"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/entry.lua
	entryLua string
	//go:embed lua/write.lua
	writeLua string
	//go:embed lua/expire.lua
	expireLua string
	//go:embed lua/read.lua
	readLua string

	writeScript  = redis.NewScript(entryLua + writeLua)
	expireScript = redis.NewScript(entryLua + expireLua)
	readScript   = redis.NewScript(entryLua + readLua)
)

// Store is the registry of one installation.
type Store struct {
	client redis.UniversalClient
	keys   keys

	mu      sync.Mutex
	latest  int64         // the newest change that this replica knows of
	changed chan struct{} // closed, and replaced, when latest moves
}

// NewStore returns the registry under an installation's key prefix.
func NewStore(client redis.UniversalClient, prefix string) *Store {
	return &Store{client: client, keys: newKeys(prefix), changed: make(chan struct{})}
}
