package cycle

import (
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
)

// needOf is what one of a shape's requests would be charged.
func (c *cycle) needOf(s *Shape) quota.Amounts {
	if s.need == nil && c.teams != nil && s.Size.Known {
		s.need = c.teams.Weigh(s.Size.Needs.Charge(nil))
	}
	return s.need
}

// explainQuota says which rule of the teams keeps a shape's first request waiting, or returns "".
func (c *cycle) explainQuota(s *Shape) string {
	return c.teams.Explain(s.Heads[0].Line, c.needOf(s), !s.Size.Preemptible)
}

// waitForQuota deals with a shape that its team may not start now. It holds up no other team.
func (c *cycle) waitForQuota(s *Shape, reason string) {
	line, need := s.Heads[0].Line, c.needOf(s)
	if never := c.teams.ExplainNever(line, need); never != "" {
		c.handleStuck(s, *failure.New(failure.NoRoom, "%s", never))
		return
	}
	if c.HaltReason == "" && c.busyReason == "" && c.preempt(s) {
		return
	}
	if c.Strict || c.mayNotBePassed(s) {
		c.keepQuota(s)
	}
	c.setReason(s, reason)
	c.passed = append(c.passed, s)
}

func (c *cycle) keepQuota(s *Shape) {
	c.teams.Keep(s.Heads[0].Line, c.needOf(s), !s.Size.Preemptible)
	c.served[s.Heads[0].Line] = true
}

// mayNotBePassed reports whether a shape's first request is to have what frees up. So it is at once if a guarantee
// covers it, or if it would leave its team no better off than another that waits: smaller requests would else
// take every bit that frees up, and the team with the smallest would end up with all.
func (c *cycle) mayNotBePassed(s *Shape) bool {
	h, need := s.Heads[0], c.needOf(s)
	if c.keepsRoomFor(h, c.noteOf(s), c.Clock) {
		return true
	}
	if c.teams == nil || c.served[h.Line] {
		return false
	}
	return c.teams.Distance(h.Line, need) != quota.Unguaranteed ||
		slices.ContainsFunc(c.lines, func(other *line) bool { return c.teams.StaysBehind(h.Line, need, other.name) })
}

// takeWarmWithinQuota is takeWarm for a shape's first request. A member that a window
// holds is charged already, and its charge passes to the request.
func (c *cycle) takeWarmWithinQuota(s *Shape) bool {
	t := c.findWarm(s, s.Heads[0].Pool)
	if t == nil {
		return false
	}
	c.countHeld(t, -1)
	if c.explainQuota(s) != "" {
		c.countHeld(t, 1)
		return false
	}
	c.takenWarm[t] = true
	return true
}

func (c *cycle) countHeld(t *capacity.Tenant, sign int) {
	if t.HeldFor != "" {
		c.teams.Add(t.HeldFor, c.teams.Weigh(t.Charge), true, sign)
	}
}

// holdWithinQuota charges a window's team for one more member, if it may have that.
func (c *cycle) holdWithinQuota(p *Pool) bool {
	if c.teams == nil {
		return true
	}
	need := c.teams.Weigh(p.Size.Needs.Charge(nil))
	if c.teams.Explain(p.HeldFor, need, true) != "" {
		return false
	}
	c.teams.Add(p.HeldFor, need, true, 1)
	return true
}
