package api

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
)

type usageInput struct {
	From string `query:"from" maxLength:"40" doc:"A time, or a date for its start in UTC. By default, the beginning."`
	To   string `query:"to" maxLength:"40" doc:"The same, which is itself left out. By default, now."`
	By   string `query:"by" enum:"team,owner,template" default:"team"`
}

func parseMoment(field, text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if moment, err := time.Parse(layout, text); err == nil || text == "" {
			return moment, nil
		}
	}
	return time.Time{}, invalid(field, "expected a date such as 2030-01-31, or a time such as 2030-01-31T09:00:00Z, not %q", text)
}

func (s *Server) usage(ctx context.Context, in *usageInput) (*reply[wire.Usage], error) {
	from, err := parseMoment("from", in.From)
	if err != nil {
		return nil, err
	}
	to, err := parseMoment("to", in.To)
	if err != nil {
		return nil, err
	}
	if !to.IsZero() && !to.After(from) {
		return nil, invalid("to", "expected a time later than from")
	}
	own, err := s.callersTeam(ctx)
	if err != nil {
		return nil, err
	}
	usage, err := backstage.TeamsOf(s.Queue).Usage(ctx, from, to)
	if err != nil {
		return nil, err
	}
	// Those who are in no team have nothing to do with each other.
	visible := func(a backstage.Account) bool {
		return auth.From(ctx).CanActFor(a.Owner) || a.Team == own && own != wire.DefaultTeam
	}
	return &reply[wire.Usage]{wire.Usage{From: usage.From, To: usage.To, By: in.By, Items: sumUsage(usage, in.By, visible)}}, nil
}

func sumUsage(usage backstage.Usage, by string, visible func(backstage.Account) bool) []wire.UsageRow {
	sums := map[wire.UsageRow]backstage.Used{}
	for account, used := range usage.Accounts {
		if !visible(account) {
			continue
		}
		key := map[string]wire.UsageRow{"team": {Team: account.Team}, "owner": {Owner: account.Owner}, "template": {Template: account.Template}}[by]
		sum := sums[key]
		sums[key] = backstage.Used{
			CPU: sum.CPU + used.CPU, Memory: sum.Memory + used.Memory, Devices: sum.Devices + used.Devices,
			Requests: sum.Requests + used.Requests, Waited: sum.Waited + used.Waited,
		}
	}
	seconds := func(milliseconds float64) float64 { return max(math.Round(milliseconds), 0) / 1000 }
	rows := []wire.UsageRow{}
	for key, sum := range sums {
		row := key
		row.Requests, row.WaitSeconds = int(sum.Requests), seconds(sum.Waited)
		row.CPUSeconds, row.MemoryMBSeconds, row.DeviceSeconds = seconds(sum.CPU), seconds(sum.Memory), seconds(sum.Devices)
		if row != key {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b wire.UsageRow) int { return cmp.Compare(a.Team+a.Owner+a.Template, b.Team+b.Owner+b.Template) })
	return rows
}
