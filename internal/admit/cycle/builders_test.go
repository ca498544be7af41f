package cycle

import (
	"strings"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/jobs"
)

// scene builds a snapshot.
type scene struct {
	Snapshot
	capacitytest.Site
}

func newScene(memoryMB ...int) *scene {
	return &scene{Site: capacitytest.Site{Cluster: jobs.Cluster{Nodes: capacitytest.TestNodes(memoryMB...)}}, Snapshot: Snapshot{
		Clock: capacitytest.Epoch, Policy: Policy{PassFor: time.Minute, GiveUpAfter: 10 * time.Minute, Limits: capacitytest.FixedLimits{}}, PoolsKnown: true,
	}}
}

// waiting adds a shape of one request, behind the others. The result is valid
// until the next one is added.
func (s *scene) waiting(name string, needs capacity.Footprint) *Shape {
	s.Shapes = append(s.Shapes, Shape{
		Key: name, ID: name, Size: Size{Known: true, Needs: needs},
		Heads: []Head{{ID: name, Order: int64(len(s.Shapes)), Since: s.Clock}},
	})
	return &s.Shapes[len(s.Shapes)-1]
}

// decide runs a cycle and stores its notes.
func (s *scene) decide() Decision {
	s.Occupancy = &s.Model().Occupancy
	d := Decide(&s.Snapshot)
	for i, sh := range s.Shapes {
		if n, changed := d.Notes[sh.Key]; changed {
			s.Shapes[i].Note = n
		}
	}
	return d
}

func (d Decision) admitted() string {
	var ids []string
	for _, a := range d.Admissions {
		ids = append(ids, a.Request)
	}
	return strings.Join(ids, " ")
}

func (d Decision) evicted() []string {
	var ids []string
	for _, e := range d.GiveWay {
		ids = append(ids, e.Environment)
	}
	return ids
}
