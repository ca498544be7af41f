package admit

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
)

// The demand is measured every demandEvery, or at the pace of one lane for each demandEach if that is slower.
const demandEvery, demandEach, shapesAtOnce = time.Second, 50 * time.Millisecond, 4

// wanting is a shape that may be waiting for room.
type wanting struct {
	template, line string
	charge         quota.Charge
}

// keepReportingDemand publishes, for autoscalers, how much waits only for room.
func (l *leader) keepReportingDemand(ctx context.Context) {
	for published := ""; wait.For(ctx, demandEvery); {
		demand, err := l.measureDemand(ctx)
		if err == nil && demand != published {
			published = ""
			err = l.list.Report(ctx, l.admission, backstage.Report{Demand: demand})
		}
		if err == nil {
			published = demand
		}
	}
}

// measureDemand returns a list of backstage.Demand as JSON.
func (l *leader) measureDemand(ctx context.Context) (string, error) {
	keys, shapes := l.listWanting()
	if shapes == nil {
		return "", errNoCluster
	}
	var lanes []backstage.Lane
	for some := range slices.Chunk(keys, shapesAtOnce) {
		counted, err := l.list.CountLanes(ctx, some)
		if err != nil {
			return "", err
		}
		lanes = append(lanes, counted...)
		wait.For(ctx, time.Duration(len(counted))*demandEach)
	}
	encoded, _ := json.Marshal(listDemand(l.sumDemand(shapes, lanes))) // It holds only strings and numbers.
	return string(encoded), nil
}

// listWanting leaves out what more nodes would not help. Requests that wait for an approval, for
// another request or for their time are in no lane.
func (l *leader) listWanting() (keys []string, shapes map[string]wanting) {
	l.census.Lock()
	defer l.census.Unlock()
	l.waiting.mu.Lock()
	defer l.waiting.mu.Unlock()
	if !l.outlook.hasCluster {
		return nil, nil
	}
	shapes = map[string]wanting{}
	room := l.census.Shared().Room
	for _, s := range l.waiting.sorted {
		if !s.size.Known || s.size.HeldUp() || len(s.size.Tasks) > 0 {
			continue
		}
		w := wanting{s.stored[0].Template, s.heads[0].Line, s.size.Needs.Charge(nil)}
		// One that no node could hold counts only if its node pool is empty, which more nodes would mend.
		if s.note.Stuck == 0 || w.charge.NeedsEmptyPool(room) {
			keys, shapes[s.key] = append(keys, s.key), w
		}
	}
	return keys, shapes
}

// sumDemand counts, of each lane, as many requests as the limits would let in.
func (l *leader) sumDemand(shapes map[string]wanting, lanes []backstage.Lane) quota.Charge {
	c := l.census
	c.Lock()
	defer c.Unlock()
	settings := l.outlook.settings
	standing, shared := c.stand(quota.History{}, settings), c.Shared()
	owners, templates, sum := maps.Clone(c.Owners), maps.Clone(c.Templates), quota.Charge{}
	for key := range shared.Room {
		sum[key] = 0 // An autoscaler must be told that nothing waits.
	}
	left := func(name, subject string, live int) int {
		if limit := settings.Int(name, subject); limit > 0 {
			return max(limit-live, 0)
		}
		return math.MaxInt
	}
	for _, lane := range lanes {
		w := shapes[lane.Shape]
		if settings.On("paused", w.template) {
			continue
		}
		each := standing.Weigh(w.charge)
		n := min(lane.Count, standing.CountAllowed(w.line, each),
			left("owner_live", lane.Owner, owners[lane.Owner]), left("template_live", w.template, templates[w.template]))
		owners[lane.Owner], templates[w.template] = owners[lane.Owner]+n, templates[w.template]+n
		standing.Add(w.line, each, false, n)
		for key, amount := range w.charge {
			if key.Resource == quota.Cores {
				key.Resource, amount = quota.CPU, amount*shared.CoreMHz
			}
			sum[key] += n * amount
		}
	}
	return sum
}

func listDemand(sum quota.Charge) []backstage.Demand {
	all := []backstage.Demand{}
	for _, key := range quota.Amounts(sum).SortedKeys() {
		d := backstage.Demand{Pool: key.Pool, Resource: string(key.Resource), Amount: sum[key]}
		if name, isDevice := key.Resource.DeviceType(); isDevice {
			d.Resource, d.Type = "device", name
		}
		all = append(all, d)
	}
	return all
}
