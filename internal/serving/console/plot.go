package console

import (
	"fmt"
	"strings"
	"time"

	"github.com/usherq/usher/internal/serving/trend"
)

// A plot's own coordinates; the page stretches them.
const plotWidth, plotHeight = 240, 40

// plot is a small line chart. It has no Points until there are two samples.
type plot struct {
	Points     string
	Last, Peak int
	Covers     time.Duration
}

func plots(samples []trend.Sample) (depth, wait plot) {
	return newPlot(samples, func(s trend.Sample) int { return s.Depth }),
		newPlot(samples, func(s trend.Sample) int { return s.WaitSeconds })
}

func newPlot(samples []trend.Sample, value func(trend.Sample) int) (p plot) {
	for _, sample := range samples {
		p.Last, p.Peak = value(sample), max(p.Peak, value(sample))
		p.Covers = sample.Time.Sub(samples[0].Time)
	}
	if p.Covers <= 0 {
		return p
	}
	points := make([]string, len(samples))
	for i, sample := range samples {
		x := plotWidth * float64(sample.Time.Sub(samples[0].Time)) / float64(p.Covers)
		y := plotHeight * (1 - float64(value(sample))/float64(max(p.Peak, 1)))
		points[i] = fmt.Sprintf("%.1f,%.1f", x, y)
	}
	p.Points = strings.Join(points, " ")
	return p
}
