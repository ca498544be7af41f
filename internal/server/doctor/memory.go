package doctor

import (
	"context"
	"fmt"

	"github.com/usherq/usher/internal/store/redisconn"
)

// warnPercent is the share of maxmemory from which an operator is warned.
const warnPercent = 80

// MemoryAdvice says what to do about a Redis that is filling up.
const MemoryAdvice = "Raise maxmemory, or free some: lower keep_ended, and cancel what waits with usher queue cancel."

// Memory is what Redis uses, as it counts that against its maxmemory. Limit is 0 if it has none.
type Memory struct{ Used, Limit int64 }

// ReadMemory asks the primary that holds the installation's keys.
func ReadMemory(ctx context.Context, options Options) (Memory, error) {
	primary, err := redisconn.Primary(ctx, options.Redis, options.Prefix)
	if err != nil {
		return Memory{}, fmt.Errorf("find Redis's primary: %w", err)
	}
	sections, err := primary.InfoMap(ctx, "memory").Result()
	if err != nil {
		return Memory{}, fmt.Errorf("read Redis's memory: %w", err)
	}
	return redisInfo(sections["Memory"]).usage(), nil
}

// Full reports whether Redis refuses to store more.
func (m Memory) Full() bool { return m.Limit > 0 && m.Used >= m.Limit }

// Scarce reports whether Redis is full or nearly so.
func (m Memory) Scarce() bool { return m.Limit > 0 && m.Used*100 >= m.Limit*warnPercent }

func (i redisInfo) usage() Memory {
	return Memory{Used: i.number("used_memory") - i.number("mem_not_counted_for_evict"), Limit: i.number("maxmemory")}
}

func (i redisInfo) memory() Finding {
	const check = "redis memory"
	used, limit := i["used_memory_human"], i["maxmemory_human"]
	switch policy, memory := i["maxmemory_policy"], i.usage(); {
	case policy != "noeviction":
		return found(Warn, check, "maxmemory-policy is %s, so a full Redis drops requests and leases", policy).
			advise("Set maxmemory-policy noeviction.")
	case memory.Full():
		return found(Fail, check, "%s of %s is used, so Redis is full and new requests are refused", used, limit).advise(MemoryAdvice)
	case memory.Scarce():
		return found(Warn, check, "%s of %s is used; when it is full, Redis refuses writes", used, limit).advise(MemoryAdvice)
	}
	return found(OK, check, "%s is used, and nothing is evicted", used)
}
