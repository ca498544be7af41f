package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usherq/usher/queue"
)

const scrapeTimeout = 2 * time.Second

var (
	redisUp  = prometheus.NewDesc("usher_redis_up", "Whether this scrape could read the counts from Redis.", nil, nil)
	requests = prometheus.NewDesc("usher_requests", "Requests in each state.", []string{"state"}, nil)
	waiting  = prometheus.NewDesc("usher_queue_depth", "Waiting requests.", []string{"template"}, nil)
	live     = prometheus.NewDesc("usher_live_requests", "Admitted requests that have not ended.", []string{"template"}, nil)
)

// depth reads the counts at each scrape. While Redis is away they are absent,
// since a zero would say that nobody waits.
type depth struct{ Options }

func (depth) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{redisUp, requests, waiting, live} {
		out <- desc
	}
}

func (d depth) Collect(out chan<- prometheus.Metric) {
	counts, err := d.count()
	if err != nil {
		out <- prometheus.MustNewConstMetric(redisUp, prometheus.GaugeValue, 0)
		return
	}
	out <- prometheus.MustNewConstMetric(redisUp, prometheus.GaugeValue, 1)
	for desc, byLabel := range map[*prometheus.Desc]map[string]int{requests: counts.ByState, waiting: counts.Waiting, live: counts.Live} {
		for label, n := range byLabel {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(n), label)
		}
	}
}

func (d depth) count() (queue.Counts, error) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	if d.Templates == nil {
		return d.Queue.Count(ctx)
	}
	names, err := d.Templates(ctx)
	if err != nil {
		return queue.Counts{}, err
	}
	return d.Queue.Count(ctx, names...)
}
