package console

import (
	"slices"

	"github.com/usherq/usher/internal/access/auth"
)

// destination is a link in the navigation.
type destination struct {
	Label, Path string
	Current     bool
}

// navigation has an entry for each group of pages, and the tabs of the group that is on show.
type navigation struct {
	Entries, Tabs []destination
}

// tab leads to the pages that have a Section.
type tab struct {
	section, label, path string
	offered              bool
}

type tabGroup struct {
	label string
	tabs  []tab
}

func tabGroups(me auth.Principal) []tabGroup {
	const everyone = true
	author, operator := me.Is(auth.Author), me.Is(auth.Operator)
	return []tabGroup{
		{"Requests", []tab{
			{"front", "Waiting list", "/", everyone},
			{"requests", "All requests", "/ui/requests", everyone},
			{"schedules", "Schedules", "/ui/schedules", everyone},
			{"sleeping", "Sleep and volumes", "/ui/sleeping", everyone},
			{"shared", "Shared", "/ui/shared", everyone},
		}},
		{"Templates", []tab{
			{"templates", "Templates", "/ui/templates", everyone},
			{"builder", "Builder", "/ui/builder", author},
			{"rollouts", "Rollouts", "/ui/rollouts", operator},
		}},
		{"Approvals", []tab{{"approvals", "Approvals", "/ui/approvals", everyone}}},
		{"Cluster", []tab{
			{"teams", "Teams", "/ui/teams", everyone},
			{"usage", "Usage", "/ui/usage", everyone},
			{"pools", "Warm pools", "/ui/pools", operator},
			{"registry", "Registry", "/ui/registry", everyone},
		}},
		{"Classes", []tab{
			{"classes", "Classes", "/ui/classes", operator && !me.Unauthenticated}, // An invitation needs authentication.
			{"invitations", "Invitations", "/ui/invitations", len(me.Seats) > 0},
		}},
	}
}

// Navigation offers the pages that are of use to the visitor. A group with only one of those takes its name.
func (p *page) Navigation() (n navigation) {
	for _, group := range tabGroups(p.Me) {
		var tabs []destination
		for _, t := range group.tabs {
			if t.offered {
				tabs = append(tabs, destination{t.label, t.path, t.section == p.Section})
			}
		}
		if len(tabs) <= 1 {
			n.Entries = append(n.Entries, tabs...)
			continue
		}
		current := slices.ContainsFunc(tabs, func(d destination) bool { return d.Current })
		n.Entries = append(n.Entries, destination{group.label, tabs[0].Path, current})
		if current {
			n.Tabs = tabs
		}
	}
	return n
}
