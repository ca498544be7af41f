package cycle

import (
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/base/duration"
)

// lendingMargin is allowed for each run of a stage to be placed and stopped, beyond what its template usually takes.
const lendingMargin = 10 * time.Second

// keep sets room aside until it is needed, which is the zero time if that may be at any moment.
func (c *cycle) keep(portions []capacity.Portion, needed time.Time) {
	if !c.keepsRoom || needed.Before(c.needed) {
		c.needed = needed
	}
	c.keepsRoom = true
	c.Room.Keep(portions)
}

// clearedAt is when the last of a clearing's tenants should have left, or the zero time if there is no telling.
func clearedAt(found capacity.Clearing) (at time.Time) {
	for _, t := range found.Leavers {
		if t.Spare {
			continue
		}
		if t.Ends.IsZero() {
			return time.Time{}
		}
		at = duration.Later(at, t.Ends)
	}
	return at
}

// place finds room for a shape's first request. Kept room counts as free if the request will be
// gone before any of it is needed: any, since Nomad may choose another node than this does.
func (c *cycle) place(s *Shape, b *capacity.Candidate) ([]capacity.Portion, *capacity.Misfit) {
	if c.keepsRoom {
		if stay := c.longestStay(s); stay > 0 && !c.Now.Add(stay).After(c.needed) {
			defer c.Room.Keep(c.Room.KeepNothing())
		}
	}
	b.Needs.Avoid = c.Room.KeptNodes()
	sited, portions, lacks := c.Room.Site(*b)
	b.Needs = sited
	return portions, lacks
}

// longestStay is how long a shape's first request could have its room, or zero if nothing bounds that.
// A time limit does so only if every stage is a batch, as any other may wait without end.
func (c *cycle) longestStay(s *Shape) time.Duration {
	template := s.Size.Template
	if template == nil || s.Size.Partial || !s.Size.Needs.IsBatch() || len(s.Size.Needs.Stages) != len(template.Stages) {
		return 0
	}
	stay := duration.Tighter(s.Heads[0].TimeLimit, template.Lease.TimeLimit)
	if stay == 0 {
		return 0
	}
	for _, stage := range template.Stages {
		stay += time.Duration(1+stage.Retries) * (lendingMargin + c.Observed.Start[s.Template] + c.Observed.Stop[s.Template])
	}
	return stay
}
