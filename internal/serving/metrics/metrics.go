// Package metrics turns the waiting list into Prometheus metrics.
//
// Every replica reads the same counts and the same events, so each reports the
// whole installation. Across replicas take the max, not the sum.
package metrics

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
)

// maxReasons bounds a label whose values modules are free to invent.
const maxReasons = 100

var (
	startBuckets = []float64{.1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900}
	waitBuckets  = []float64{.1, 1, 5, 15, 60, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600}
)

// Options configures Metrics.
type Options struct {
	Queue *queue.Queue
	// Templates lists the names of the templates, for depth by template. It may be nil.
	Templates func(context.Context) ([]string, error)
	Logger    *slog.Logger
}

// Metrics counts events while Run runs, and reads depths when it is scraped.
type Metrics struct {
	// Registry is what /metrics serves. Other packages may add to it.
	Registry *prometheus.Registry

	options            Options
	transitions        *prometheus.CounterVec
	preemptions        prometheus.Counter
	failures           *prometheus.CounterVec
	wait, start, stage *prometheus.HistogramVec
	reasons            map[string]bool
}

// New registers the metrics, with those of the Go runtime and the process.
func New(options Options) *Metrics {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	registry := prometheus.NewRegistry()
	registry.MustRegister(depth{options}, demand{options}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	return &Metrics{
		Registry: registry, options: options, reasons: map[string]bool{},
		transitions: counter("usher_transitions_total", "Requests that entered a state.", "template", "state"),
		failures:    counter("usher_failures_total", "Failures. The class degraded is one after the claim.", "template", "class", "reason"),
		preemptions: counter("usher_preemptions_total", "Requests that were stopped to make room for another.").WithLabelValues(),
		wait:        histogram("usher_wait_seconds", "Time on the waiting list.", waitBuckets, "template"),
		start:       histogram("usher_start_seconds", "Time from admission to the claim.", startBuckets, "template"),
		stage:       histogram("usher_stage_seconds", "Time that a stage took until it was done.", startBuckets, "template", "stage"),
	}
}

// Run counts the events from now until ctx ends.
func (m *Metrics) Run(ctx context.Context) {
	for ctx.Err() == nil {
		err := m.runOnce(ctx)
		if wait.For(ctx, time.Second) {
			m.options.Logger.Debug("metrics will follow the events again", "error", err)
		}
	}
}

func (m *Metrics) runOnce(ctx context.Context) error {
	now, err := m.options.Queue.LastEvent(ctx)
	if err != nil {
		return err
	}
	return m.options.Queue.Follow(ctx, queue.Filter{}, now, func(event queue.Event) error {
		m.observe(&event)
		return nil
	})
}

func (m *Metrics) observe(event *queue.Event) {
	if event.Type == event.State {
		m.transitions.WithLabelValues(event.Template, event.State).Inc()
	}
	switch event.Type {
	case queue.Starting:
		// A request that resumes after being pending has not been waiting.
		if event.WaitedMS > 0 {
			m.wait.WithLabelValues(event.Template).Observe(seconds(event.WaitedMS))
		}
	case queue.Claimed:
		m.start.WithLabelValues(event.Template).Observe(seconds(event.TookMS))
	case queue.EventStage:
		if event.TookMS > 0 {
			m.stage.WithLabelValues(event.Template, event.Stage).Observe(seconds(event.TookMS))
		}
	case queue.Stopping:
		if event.Reason == "preempted" {
			m.preemptions.Inc()
		}
	case queue.Pending:
		m.countFailure(event, string(failure.Pending), event.Reason)
	case queue.EventDegraded:
		m.countFailure(event, "degraded", cmp.Or(event.Failure, &failure.Failure{Reason: failure.Unhealthy}).Reason)
	case queue.Failed, queue.Waiting, queue.Asleep:
		if event.Failure != nil {
			m.countFailure(event, string(event.Failure.Class), event.Failure.Reason)
		}
	}
}

func (m *Metrics) countFailure(event *queue.Event, class, reason string) {
	if !m.reasons[reason] && len(m.reasons) >= maxReasons {
		reason = "other"
	}
	m.reasons[reason] = true
	m.failures.WithLabelValues(event.Template, class, reason).Inc()
}

func seconds(milliseconds int64) float64 { return float64(milliseconds) / 1000 }
