package admit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
)

// reportEvery is how soon positions follow a change in the teams' shares.
const reportEvery = 200 * time.Millisecond

// outlook is what the leader's last cycle went by. It is under the census's lock.
type outlook struct {
	settings queue.Settings
	history  quota.History
	// known is set once the history of earlier leaders has been read, and hasCluster while Nomad answers.
	known, hasCluster bool
}

// lookAtTeams brings the teams and their history up to date.
func (l *leader) lookAtTeams(ctx context.Context, v *view) error {
	if err := l.updateTeams(ctx, v.overview.Teams); err != nil {
		return err
	}
	o, c := &l.outlook, l.census
	if !o.known {
		if err := l.teams.ReadReport(ctx, "history", &o.history); err != nil {
			return err
		}
	}
	if c.teams != nil {
		o.history = o.history.Advance(v.Now, v.overview.Settings.Duration("half_life"), c.Lines, c.CoreMHz())
	}
	o.settings, o.known = v.overview.Settings, true
	v.Teams, v.History = c.teams, o.history
	return nil
}

// reporter publishes, beside the cycle, what every replica and the next leader need to know of the teams.
type reporter struct {
	*leader
	// These are as Redis last took them.
	history quota.History
	paces   map[string]quota.Pace
	coreMHz int
}

func (r *reporter) run(ctx context.Context) {
	r.repeat(ctx, "reporting on the teams", reportEvery, r.runOnce)
}

func (r *reporter) runOnce(ctx context.Context) error {
	history, paces, coreMHz, ready := r.look()
	if !ready {
		return nil
	}
	var report backstage.Report
	if !history.HoldsTheSame(r.history) {
		encoded, _ := json.Marshal(history) // Its numbers are finite.
		report.History = string(encoded)
	}
	if !maps.EqualFunc(paces, r.paces, quota.Pace.IsNear) {
		report.Paces = map[string]string{}
		for line, pace := range paces {
			report.Paces[line] = fmt.Sprint(pace.Start, pace.Step)
		}
	}
	if coreMHz != r.coreMHz {
		report.CoreMHz = coreMHz
	}
	if report.History == "" && report.Paces == nil && report.CoreMHz == 0 {
		return nil
	}
	if err := r.list.Report(ctx, r.admission, report); err != nil {
		return err
	}
	if r.history, r.coreMHz = history, coreMHz; report.Paces != nil {
		r.paces = paces
	}
	return nil
}

func (r *reporter) look() (_ quota.History, _ map[string]quota.Pace, coreMHz int, ready bool) {
	c, o := r.census, &r.outlook
	c.Lock()
	defer c.Unlock()
	if !o.hasCluster || c.teams == nil {
		return r.history, nil, c.CoreMHz(), o.hasCluster
	}
	standing, next := c.stand(o.history, o.settings), map[string]quota.Amounts{}
	for _, s := range r.waiting.sorted {
		if line := s.heads[0].Line; next[line] == nil {
			next[line] = standing.Weigh(s.size.Needs.Charge(nil))
		}
	}
	return o.history, standing.Paces(next), c.CoreMHz(), true
}
