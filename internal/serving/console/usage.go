package console

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/usherq/usher/internal/wire"
)

// period is a stretch of the recent past, in steps that the usage ledger does not round.
type period struct {
	Name  string
	steps int
	step  time.Duration
}

// periods are those on offer. Each step costs a call.
var periods = []period{
	{"hour", 12, 5 * time.Minute},
	{"day", 12, 2 * time.Hour},
	{"week", 7, 24 * time.Hour},
	{"month", 10, 72 * time.Hour},
}

// usage is what was held over a period.
type usage struct {
	Period string
	// Step is the span of a column.
	Step     time.Duration
	Periods  []period
	From, At time.Time
	// Charts is empty if nothing was held or admitted.
	Charts []chart
}

// loadUsage plots the sum of the chosen teams' usage. Each call reads the ledger from its
// first day, so a page that shows this must not fetch itself again and again.
func (v *visit) loadUsage(chosen func(wire.UsageRow) bool) (*usage, error) {
	u := &usage{Period: cmp.Or(v.query.Get("period"), "day"), Periods: periods, At: time.Now().UTC()}
	at := slices.IndexFunc(periods, func(p period) bool { return p.Name == u.Period })
	if at < 0 {
		return nil, problem(http.StatusUnprocessableEntity, "usage is shown for the last hour, day, week or month")
	}
	p := periods[at]
	u.Step = p.step
	u.From = u.At.Truncate(p.step).Add(time.Duration(1-p.steps) * p.step)
	cpu, memory := chart{Name: "Mean CPU held", Unit: "MHz"}, chart{Name: "Mean memory held", Unit: "MB"}
	devices, requests := chart{Name: "Mean devices held"}, chart{Name: "Requests admitted"}
	for i := range p.steps {
		from := u.From.Add(time.Duration(i) * p.step)
		var used wire.Usage
		query := url.Values{"from": {from.Format(time.RFC3339)}, "to": {from.Add(p.step).Format(time.RFC3339)}}
		if err := v.get("/usage?"+query.Encode(), &used); err != nil {
			return nil, err
		}
		sum := sumOf(used.Items, chosen)
		seconds := max(used.To.Sub(used.From).Seconds(), 1) // The last step ends now.
		cpu.add(from, sum.CPUSeconds/seconds)
		memory.add(from, sum.MemoryMBSeconds/seconds)
		devices.add(from, sum.DeviceSeconds/seconds)
		requests.add(from, float64(sum.Requests))
	}
	u.Charts = slices.DeleteFunc([]chart{cpu, memory, devices, requests}, func(c chart) bool { return c.peak == 0 })
	return u, nil
}

func sumOf(rows []wire.UsageRow, chosen func(wire.UsageRow) bool) (sum wire.UsageRow) {
	for _, row := range rows {
		if chosen(row) {
			sum.Requests += row.Requests
			sum.CPUSeconds += row.CPUSeconds
			sum.MemoryMBSeconds += row.MemoryMBSeconds
			sum.DeviceSeconds += row.DeviceSeconds
		}
	}
	return sum
}

// usageData has a page of the totals by team, owner or template, the largest first.
type usageData struct {
	excerpt[wire.UsageRow]
	By    string
	Usage *usage
}

func usagePage(v *visit) (*page, error) {
	u, err := v.loadUsage(func(wire.UsageRow) bool { return true })
	if err != nil {
		return nil, err
	}
	query := v.passOn("by")
	query.Set("from", u.From.Format(time.RFC3339))
	var totals wire.Usage
	if err := v.get("/usage?"+query.Encode(), &totals); err != nil {
		return nil, err
	}
	slices.SortStableFunc(totals.Items, func(a, b wire.UsageRow) int { return cmp.Compare(b.MemoryMBSeconds, a.MemoryMBSeconds) })
	data := usageData{By: totals.By, Usage: u}
	data.excerpt, err = excerptOf(v, totals.Items)
	return &page{file: "usage.html", Title: "Usage", Section: "usage", Data: data}, err
}

// Waited is how long a row's requests waited, all together.
func (usageData) Waited(row wire.UsageRow) string {
	return span(time.Duration(row.WaitSeconds * float64(time.Second)))
}

// Hours writes seconds as hours, which is what usher usage prints.
func (usageData) Hours(seconds float64) string { return roughly(seconds / time.Hour.Seconds()) }
