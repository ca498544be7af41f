package registry

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// BenchmarkTenResults fails if a query for ten keys costs more than 1.5 times
// as much among 100,000 entries as among 10,000. The two registries, each in a
// Redis of its own, are asked in turn, so that other load falls on both alike.
func BenchmarkTenResults(b *testing.B) {
	small, large := filled(b, 10_000), filled(b, 100_000)
	for _, kind := range []struct{ name, query string }{
		{"prefix", "site/g7"},
		{"range", "height in [70, 80)"},
		{"box", "position in box(9.95, 6.95, 10.05, 7.05)"},
		{"radius", "position within 5km of (10, 7)"},
		{"intersection", "everywhere and site/g7"},
		{"union", "height in [70, 75) or height in [85, 90)"},
		{"difference", "height in [70, 90) and not site/g8"},
	} {
		b.Run(kind.name, func(b *testing.B) {
			var amongSmall, amongLarge []time.Duration
			for b.Loop() {
				amongSmall = append(amongSmall, timeTenResults(b, small, kind.query))
				amongLarge = append(amongLarge, timeTenResults(b, large, kind.query))
			}
			ratio := median(amongLarge) / median(amongSmall)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(amongSmall), "µs/10k")
			b.ReportMetric(median(amongLarge), "µs/100k")
			b.ReportMetric(ratio, "ratio")
			if ratio > 1.5 && b.N >= 20 {
				b.Errorf("ten times the entries cost %.2f times as much; the bound is 1.5", ratio)
			}
		})
	}
}

// filled returns a registry whose keys, of four entries each, come in groups of ten.
func filled(b *testing.B, entries int) *Store {
	store := NewStore(teststack.Redis(b), "{bench}:")
	for i := range entries / 4 {
		group := i / 10
		set(b, store, Subject{Key: fmt.Sprintf("node-%d", i)},
			Fact{Path: "everywhere"},
			Fact{Path: fmt.Sprintf("site/g%d/rack/%d", group, i)},
			Fact{Path: "height", Value: fmt.Append(nil, i)},
			Fact{Path: "position", Value: fmt.Appendf(nil, `{"lat": %d, "lon": %d}`, 10+group/100, group%100)},
		)
	}
	return store
}

func timeTenResults(b *testing.B, store *Store, text string) time.Duration {
	start := time.Now()
	if keys := keysOf(b, store, text); len(keys) != 10 {
		b.Fatalf("%s found %d keys", text, len(keys))
	}
	return time.Since(start)
}

// median is in microseconds.
func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Microsecond)
}
