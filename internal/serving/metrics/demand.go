package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/usherq/usher/internal/base/backstage"
)

// wanted is by the resource of a backstage.Demand.
var wanted = map[string]*prometheus.Desc{
	"cpu":    prometheus.NewDesc("usher_waiting_cpu_mhz", "CPU of the requests that wait only for room.", []string{"node_pool"}, nil),
	"memory": prometheus.NewDesc("usher_waiting_memory_mb", "Memory of the requests that wait only for room.", []string{"node_pool"}, nil),
	"device": prometheus.NewDesc("usher_waiting_devices", "Devices of the requests that wait only for room.", []string{"node_pool", "type"}, nil),
}

// demand reads at each scrape what the admitter has last measured. Like depth, it is absent while Redis is away.
type demand struct{ Options }

func (demand) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range wanted {
		out <- desc
	}
}

func (d demand) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var all []backstage.Demand
	if backstage.TeamsOf(d.Queue).ReadReport(ctx, "demand", &all) != nil {
		return
	}
	for _, one := range all {
		labels := []string{one.Pool}
		if one.Resource == "device" {
			labels = append(labels, one.Type)
		}
		if metric, err := prometheus.NewConstMetric(wanted[one.Resource], prometheus.GaugeValue, float64(one.Amount), labels...); err == nil {
			out <- metric
		}
	}
}
