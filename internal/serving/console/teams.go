package console

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usherq/usher/internal/wire"
)

// team is a team with what its pages ask about it.
type team struct{ wire.TeamStatus }

// holding is how much a team has of one resource, and how much it may have.
type holding struct {
	Resource, Unit    string
	Held              int
	Guaranteed, Limit *int
}

// Bound is what the held amount is drawn against: the limit, or else the guarantee, or 0 for neither.
func (h holding) Bound() int {
	for _, bound := range []*int{h.Limit, h.Guaranteed} {
		if bound != nil {
			return *bound
		}
	}
	return 0
}

// Holdings has CPU, memory, and each type of device that the team holds or has a quota of.
func (t team) Holdings() []holding {
	held := func(amount *int) int { return *cmp.Or(amount, new(0)) }
	all := []holding{
		{"CPU", "MHz", held(t.Held.CPU), t.Guaranteed.CPU, t.Limit.CPU},
		{"Memory", "MB", held(t.Held.MemoryMB), t.Guaranteed.MemoryMB, t.Limit.MemoryMB},
	}
	types := map[string]int{}
	for _, quota := range []wire.Quota{t.Held, t.Guaranteed, t.Limit} {
		maps.Copy(types, quota.Devices)
	}
	for _, name := range slices.Sorted(maps.Keys(types)) {
		all = append(all, holding{name, "", t.Held.Devices[name], devicesIn(t.Guaranteed, name), devicesIn(t.Limit, name)})
	}
	return all
}

// devicesIn returns nil if the quota does not count that type, which differs from allowing none.
func devicesIn(quota wire.Quota, name string) *int {
	if n, counted := quota.Devices[name]; counted {
		return &n
	}
	return nil
}

// SharePercent is the team's share of the cluster.
func (t team) SharePercent() string { return roughly(100*t.Share) + "%" }

func teamsPage(v *visit) (*page, error) {
	var list wire.List[team]
	if err := v.get("/teams", &list); err != nil {
		return nil, err
	}
	data, err := excerptOf(v, list.Items)
	return &page{file: "teams.html", Title: "Teams", Section: "teams", Live: polled, Data: data}, err
}

type teamData struct {
	Team  team
	Usage *usage
}

// teamPage is not live, for the reason that loadUsage gives.
func teamPage(v *visit) (*page, error) {
	var data teamData
	err := v.get("/teams/"+v.segment("name"), &data.Team)
	if err == nil {
		data.Usage, err = v.loadUsage(func(row wire.UsageRow) bool { return row.Team == data.Team.Name })
	}
	return &page{file: "team.html", Title: "Team " + data.Team.Name, Section: "teams", Data: data}, err
}
