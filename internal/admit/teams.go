package admit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// ErrNoTeam says that no team of a name is defined.
var ErrNoTeam = errors.New("no such team")

// readTeams returns them as they are defined, and their version.
func (a *Admitter) readTeams(ctx context.Context) (map[string]wire.Team, string, error) {
	reading, err := a.teams.Read(ctx, "")
	var teams map[string]wire.Team
	if err == nil {
		err = json.Unmarshal([]byte(reading.Teams), &teams)
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the teams: %w", err)
	}
	return teams, reading.Version, nil
}

// updateTeams gives the census the teams, unless it has that version of them.
func (a *Admitter) updateTeams(ctx context.Context, version string) error {
	if version == a.census.teamsVersion {
		return nil
	}
	teams, version, err := a.readTeams(ctx)
	if err != nil {
		return err
	}
	tree, err := quota.NewTree(teams)
	if err != nil {
		return fmt.Errorf("read the teams: %w", err)
	}
	a.census.teams, a.census.teamsVersion = tree, version
	return nil
}

// PutTeam defines a team or, with nil, removes it. It fails with a *quota.Fault
// if the teams could then never be honoured, or with ErrNoTeam.
func (a *Admitter) PutTeam(ctx context.Context, name string, team *wire.Team) error {
	for {
		teams, version, err := a.readTeams(ctx)
		if err != nil {
			return err
		}
		if _, defined := teams[name]; team != nil {
			teams[name] = *team
		} else if delete(teams, name); !defined {
			return ErrNoTeam
		}
		tree, err := quota.NewTree(teams)
		if err != nil {
			return err
		}
		var encoded json.RawMessage
		if tree != nil {
			encoded, _ = json.Marshal(teams) // They came from JSON.
		}
		if err := a.teams.Write(ctx, version, encoded, tree.Index()); !errors.Is(err, queue.ErrStale) {
			return err
		}
	}
}

// Teams lists the teams that are defined, each before those below it. It works while Nomad is away.
func (a *Admitter) Teams(ctx context.Context) ([]wire.TeamStatus, error) {
	overview, err := a.list.Overview(ctx)
	if err != nil {
		return nil, err
	}
	var history quota.History
	if err := a.teams.ReadReport(ctx, "history", &history); err != nil {
		return nil, err
	}
	c := a.census
	c.Lock()
	defer c.Unlock()
	noCluster := a.updateCensus(ctx, time.Now())
	if noCluster != nil && !errors.Is(noCluster, errNoCluster) {
		return nil, noCluster
	}
	if err := errors.Join(a.updateTeams(ctx, overview.Teams), a.markSpares(ctx, c.Tenants)); err != nil || c.teams == nil {
		return nil, err
	}
	var all []wire.TeamStatus
	standing := c.stand(history.Advance(overview.Now, overview.Settings.Duration("half_life"), c.Lines, c.CoreMHz()), overview.Settings)
	for _, name := range c.teams.InOrder() {
		all = append(all, standing.Describe(name, noCluster == nil))
	}
	return all, nil
}

func (c *census) stand(history quota.History, settings queue.Settings) *quota.Standing {
	return c.Stand(c.teams, history, func(owner string) int { return settings.Int("owner_weight", owner) })
}

// explainQuota says why a tenant's team may not have other needs for it, under another template perhaps, or returns "".
func explainQuota(standing *quota.Standing, t *capacity.Tenant, needs capacity.Footprint, template *templates.Template) string {
	if standing == nil || t.Request == "" {
		return ""
	}
	need := standing.Weigh(needs.Charge(nil))
	more := need.Beyond(standing.Weigh(t.Charge))
	if _, preemptible := backstage.GraceOf(template); standing.ExplainLimit(t.Line, more) != "" || preemptible {
		return standing.ExplainLimit(t.Line, more)
	}
	if t.Preemptible {
		more = need
	}
	return standing.ExplainFirm(t.Line, more)
}

// ExplainWindow says why a window's team could not now hold all of its members, or returns "".
func (a *Admitter) ExplainWindow(ctx context.Context, w wire.Window, template *templates.Template, inputs []byte) (reason string, err error) {
	overview, err := a.list.Overview(ctx)
	if err != nil || overview.Teams == "" {
		return "", err
	}
	var noTeams error
	charge := quota.Charge{}
	charge.Add(a.measure(ctx, queue.Request{Spec: specOf(template, inputs)}).Needs.Charge(nil), w.Size)
	err = a.survey(ctx, capacity.Footprint{}, func(c *census) {
		noTeams = a.updateTeams(ctx, overview.Teams)
		standing := c.stand(quota.History{}, overview.Settings)
		reason = standing.Explain(lineOfWindow(w), standing.Weigh(charge), true)
	})
	return reason, errors.Join(err, noTeams)
}

// lineOfWindow is the line that a window's members are charged to.
func lineOfWindow(w wire.Window) string { return cmp.Or(w.Team, wire.DefaultTeam) + "/" }
