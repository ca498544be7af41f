package doctor

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/store/redisconn"
)

//go:embed rights.lua
var rightsScript string

// ExamineRedis checks the primary that holds the installation's keys.
func ExamineRedis(ctx context.Context, options Options) []Finding {
	primary, err := redisconn.Primary(ctx, options.Redis, options.Prefix)
	if err == nil {
		err = primary.Ping(ctx).Err()
	}
	if err != nil {
		return []Finding{found(Fail, "redis", "does not answer: %v", err).
			advise("Start Redis, or correct --redis (USHER_REDIS).")}
	}
	sections, err := primary.InfoMap(ctx).Result()
	if err != nil {
		return []Finding{
			found(Warn, "redis", "answers, but keeps its settings to itself: %v", err).advise("Give the user +info and +config|get."),
			redisRights(ctx, primary, options.Prefix),
		}
	}
	info := redisInfo{}
	for _, section := range sections {
		maps.Copy(info, section)
	}
	// Hosted services often refuse CONFIG; the setting is then unknown.
	maps.Copy(info, primary.ConfigGet(ctx, "appendfsync").Val())

	version := info.version()
	if version.Level == Fail {
		return []Finding{version}
	}
	return []Finding{
		version, redisRights(ctx, primary, options.Prefix),
		info.memory(), info.persistence(), info.replication(options.Replicas),
	}
}

func redisRights(ctx context.Context, primary redis.UniversalClient, prefix string) Finding {
	const check = "redis rights"
	advice := fmt.Sprintf("Give the user ~%s* &%[1]s* +@all -@dangerous +info +config|get.", prefix)
	denied, err := primary.Eval(ctx, rightsScript, []string{prefix + "doctor"}).StringSlice()
	switch {
	case redis.HasErrorPrefix(err, "MOVED"), redis.HasErrorPrefix(err, "CLUSTERDOWN"):
		return found(Fail, check, "the server is part of a Cluster: %v", err).advise("Begin the URL with redis+cluster://, and see that every slot is served.")
	case err != nil:
		return found(Fail, check, "cannot run a script on keys that begin with %s: %v", prefix, err).advise(advice)
	case len(denied) > 0:
		return found(Fail, check, "may not use %s", strings.Join(denied, ", ")).advise(advice)
	}
	return found(OK, check, "may use the keys and channels that begin with %s", prefix)
}

// redisInfo is the fields of INFO.
type redisInfo map[string]string

func (i redisInfo) number(field string) int64 {
	n, _ := strconv.ParseInt(i[field], 10, 64)
	return n
}

func (i redisInfo) version() Finding {
	if valkey := i["valkey_version"]; valkey != "" {
		return found(OK, "redis", "Valkey %s", valkey)
	}
	major, _, _ := strings.Cut(i["redis_version"], ".")
	if n, err := strconv.Atoi(major); err == nil && n < 7 {
		return found(Fail, "redis", "Redis %s is too old", i["redis_version"]).advise("Use Redis 7.0 or later, or Valkey.")
	}
	return found(OK, "redis", "Redis %s", i["redis_version"])
}

func (i redisInfo) persistence() Finding {
	const check = "redis persistence"
	switch {
	case i["aof_enabled"] != "1":
		return found(Warn, check, "appendonly is off, so a restart loses every request since the last snapshot").
			advise("Set appendonly yes.")
	case i["aof_last_write_status"] == "err":
		return found(Fail, check, "the last write to the append-only file failed").advise("See whether Redis's disk is full.")
	case i["appendfsync"] == "always":
		return found(OK, check, "every write reaches the disk before it is acknowledged")
	case i["appendfsync"] == "everysec":
		return found(OK, check, "appendfsync is everysec: a crash can lose the last second or two")
	case i["appendfsync"] == "no":
		return found(Warn, check, "appendfsync is no, so a power cut loses whatever the kernel had not written").
			advise("Set appendfsync everysec, or always.")
	}
	return found(OK, check, "appendonly is on; this user cannot read appendfsync")
}

func (i redisInfo) replication(wanted int) Finding {
	const check = "redis replication"
	replicas := i.number("connected_slaves")
	switch {
	case i["role"] != "master":
		return found(Fail, check, "this server is a replica").advise("Name the primary, or its Sentinels with redis+sentinel://.")
	case replicas < int64(wanted):
		return found(Fail, check, "--redis-replicas is %d but the primary has %d, so no request can be accepted", wanted, replicas).
			advise("Bring a replica back, or lower --redis-replicas.")
	case replicas > 0 && wanted == 0:
		return found(Warn, check, "a failover can lose acknowledged requests, since none waits for a replica (there are %d)", replicas).
			advise("Set --redis-replicas 1.")
	case replicas == 0:
		return found(OK, check, "a single server: Usher waits whenever it is away")
	}
	return found(OK, check, "a request is acknowledged once %d of %d replicas have it", wanted, replicas)
}
