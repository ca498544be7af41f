package server

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/server/doctor"
)

const (
	memoryEvery = time.Second
	// quietTime keeps a use that hovers about a threshold from filling the log.
	quietTime = time.Minute

	redisNearlyFull = "Redis is nearly out of memory; once it is, new requests are refused"
	redisFull       = "Redis is out of memory, so new requests are refused"
)

var (
	memoryUsed  = prometheus.NewDesc("usher_redis_memory_used_bytes", "The memory that Redis counts against its maxmemory.", nil, nil)
	memoryLimit = prometheus.NewDesc("usher_redis_memory_limit_bytes", "Redis's maxmemory, or 0 if it has none.", nil, nil)
)

// memoryWatch tells the operator before Redis fills: in the log, the metrics and /readyz.
type memoryWatch struct {
	redis doctor.Options
	log   *slog.Logger
	// latest is nil while Redis is away, or does not let this user run INFO.
	latest atomic.Pointer[doctor.Memory]

	// logged is the warning that the log gave last, and loggedAt when it did.
	logged   string
	loggedAt time.Time
}

func (m *memoryWatch) run(ctx context.Context) {
	for m.measure(ctx, time.Now()); wait.For(ctx, memoryEvery); {
		m.measure(ctx, time.Now())
	}
}

func (m *memoryWatch) measure(ctx context.Context, now time.Time) {
	memory, err := doctor.ReadMemory(ctx, m.redis)
	if err != nil {
		m.latest.Store(nil) // The probes report an outage, and the first examination a missing right.
		return
	}
	m.latest.Store(&memory)
	warning := m.warning()
	worse := m.logged == "" || warning == redisFull
	if warning == m.logged || !worse && now.Sub(m.loggedAt) < quietTime {
		return
	}
	m.logged, m.loggedAt = warning, now
	if warning == "" {
		m.log.Info("Redis has memory to spare again", "used", memory.Used, "maxmemory", memory.Limit)
		return
	}
	m.log.Warn(warning, "used", memory.Used, "maxmemory", memory.Limit, "advice", doctor.MemoryAdvice)
}

// warning is empty while Redis has room, or its memory is not known.
func (m *memoryWatch) warning() string {
	switch memory := m.latest.Load(); {
	case memory == nil || !memory.Scarce():
		return ""
	case memory.Full():
		return redisFull
	default:
		return redisNearlyFull
	}
}

func (m *memoryWatch) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- memoryUsed
	descriptions <- memoryLimit
}

func (m *memoryWatch) Collect(metrics chan<- prometheus.Metric) {
	if memory := m.latest.Load(); memory != nil {
		metrics <- prometheus.MustNewConstMetric(memoryUsed, prometheus.GaugeValue, float64(memory.Used))
		metrics <- prometheus.MustNewConstMetric(memoryLimit, prometheus.GaugeValue, float64(memory.Limit))
	}
}
