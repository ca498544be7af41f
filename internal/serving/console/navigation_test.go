package console

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
)

func TestTheNavigationIsShortAndByRole(t *testing.T) {
	written := func(links []destination) string {
		var labels []string
		for _, link := range links {
			if link.Current {
				link.Label = "[" + link.Label + "]"
			}
			labels = append(labels, link.Label)
		}
		return strings.Join(labels, ", ")
	}
	author, operator, seats := []string{auth.Author}, []string{auth.Operator}, []auth.Guest{{}}
	for _, c := range []struct {
		me                     auth.Principal
		section, entries, tabs string
	}{
		{auth.Principal{}, "templates", "Requests, [Templates], Approvals, Cluster", ""},
		{auth.Principal{}, "usage", "Requests, Templates, Approvals, [Cluster]", "Teams, [Usage], Registry"},
		{auth.Principal{Seats: seats}, "invitations", "Requests, Templates, Approvals, Cluster, [Invitations]", ""},
		{auth.Principal{Roles: author}, "builder", "Requests, [Templates], Approvals, Cluster", "Templates, [Builder]"},
		{auth.Principal{Roles: operator}, "rollouts", "Requests, [Templates], Approvals, Cluster, Classes", "Templates, Builder, [Rollouts]"},
		{auth.Principal{Roles: operator, Seats: seats}, "classes", "Requests, Templates, Approvals, Cluster, [Classes]", "[Classes], Invitations"},
		{auth.Anonymous(), "", "Requests, Templates, Approvals, Cluster", ""},
	} {
		n := (&page{Me: c.me, Section: c.section}).Navigation()
		if entries, tabs := written(n.Entries), written(n.Tabs); entries != c.entries || tabs != c.tabs {
			t.Errorf("%+v in %q is offered %q and %q, want %q and %q", c.me, c.section, entries, tabs, c.entries, c.tabs)
		}
	}
}
