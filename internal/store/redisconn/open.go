// Package redisconn opens Redis from one URL, whether it names a single
// server, a set of Sentinels or a Cluster:
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DB]
//	redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../MASTER[/DB]
//	redis+cluster://[USER:PASSWORD@]HOST[:PORT],...
//
// Writing rediss for redis turns TLS on. The query takes tls_ca, tls_cert,
// tls_key, tls_server_name, sentinel_username, sentinel_password, timeout and
// pool_size.
package redisconn

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Open checks the URL and returns a client. It connects on first use, so
// Redis need not be up yet. While Redis is away, a call fails within the URL's
// timeout (2 s by default); once it is back, or has failed over, calls work again.
func Open(url string) (redis.UniversalClient, error) {
	target, err := parse(url)
	if err != nil {
		return nil, fmt.Errorf("redis URL %s: %w", Redact(url), err)
	}
	client := target.client()
	client.AddHook(deadline(target.timeout))
	return client, nil
}

func (t *target) client() redis.UniversalClient {
	options := t.options
	options.DialTimeout, options.DialerRetries = t.timeout/2, 1
	options.ReadTimeout, options.WriteTimeout, options.PoolTimeout = t.timeout, t.timeout, t.timeout
	options.ContextTimeoutEnabled = true
	// A command whose reply was lost may have run. Callers know whether it is
	// safe to send it again; the driver does not.
	options.MaxRetries = -1
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}

	switch t.topology {
	case sentinel:
		return redis.NewFailoverClient(options.Failover())
	case cluster:
		cluster := options.Cluster()
		// A frozen primary sends no redirect, so only a reload reveals its successor.
		cluster.ClusterStateReloadInterval = 2 * time.Second
		cluster.DisableRoutingPolicies = true
		// This bounds resending too. A redirect fails its call, and reloads the slots.
		cluster.MaxRedirects = -1
		return redis.NewClusterClient(cluster)
	default:
		return redis.NewClient(options.Simple())
	}
}

// LogTo sends the driver's own messages, which repeat the errors that it
// returns, to a logger's debug level instead of standard error. It affects the
// whole process.
func LogTo(logger *slog.Logger) { redis.SetLogger(driverLog{logger}) }

type driverLog struct{ logger *slog.Logger }

func (l driverLog) Printf(ctx context.Context, format string, args ...any) {
	l.logger.DebugContext(ctx, "redis driver", "message", fmt.Sprintf(format, args...))
}
