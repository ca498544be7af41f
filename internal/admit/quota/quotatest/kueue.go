// Package quotatest has the scenario of the scheduler performance test of Kueue, a queue for Kubernetes.
package quotatest

import (
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/internal/wire"
)

// UnitMB is what one of the scenario's units is here, and Units how many the cluster has.
const UnitMB, Units = 10, 600

// Class is one size of request, of which each team submits Count, one each Every.
type Class struct {
	Name                   string
	Units, Priority, Count int
	Run, Every             time.Duration
}

// Classes lists them, the smallest first.
var Classes = []Class{
	{"small", 1, 50, 350, 200 * time.Millisecond, 100 * time.Millisecond},
	{"medium", 5, 75, 100, 500 * time.Millisecond, 500 * time.Millisecond},
	{"large", 20, 100, 50, time.Second, 1200 * time.Millisecond},
}

// Teams are 5 groups of 6. Each is guaranteed 20 units, and can borrow 100 more within its group.
// Each team's one member has its name.
func Teams() (groups, teams map[string]wire.Team) {
	units := func(n int) wire.Quota { return wire.Quota{MemoryMB: new(n * UnitMB)} }
	groups, teams = map[string]wire.Team{}, map[string]wire.Team{}
	for group := range 5 {
		parent := fmt.Sprint("group", group)
		groups[parent] = wire.Team{Limit: units(120)}
		for team := range 6 {
			name := fmt.Sprintf("team%d%d", group, team)
			teams[name] = wire.Team{Members: []string{name}, Parent: parent, Guaranteed: units(20), Limit: units(120)}
		}
	}
	return groups, teams
}

// Arrival is one request.
type Arrival struct {
	At   time.Duration
	Team string
	Class
}

// Arrivals lists all 15,000 in order.
func Arrivals() (all []Arrival) {
	for _, class := range Classes {
		for n := range class.Count {
			for team := range 30 {
				all = append(all, Arrival{time.Duration(n) * class.Every, fmt.Sprintf("team%d%d", team/6, team%6), class})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Arrival) int { return int(a.At - b.At) })
	return all
}
