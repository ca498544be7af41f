package console

import (
	"fmt"
	"strings"
	"testing"
)

func TestALongRosterIsPagedFilteredAndCountedWhole(t *testing.T) {
	s := newSchool(t)
	var names []string
	for i := range tableRows + 2 {
		names = append(names, fmt.Sprintf(`{"name": "Student %02d"}`, i))
	}
	invitation := s.invite(`"template": "lab", "class": "bio-101", "names": [` + strings.Join(names, ",") + `]`)
	s.browser().ask(invitation, invitation.Roster[tableRows+1].Path, "")

	path := "/ui/classes/" + invitation.ID
	for query, rows := range map[string]int{"": tableRows, "?cursor=50": 2, "?cursor=99": 0, "?state=waiting": 1, "?state=not_arrived&cursor=50": 1} {
		page := s.teacher.see(path+query, "52 in all", "1 waiting", "51 not arrived")
		if got := strings.Count(page, `<tr id="seat-`); got != rows {
			t.Errorf("%q has %d rows, want %d", query, got, rows)
		}
	}
	s.teacher.see(path+"?state=not_arrived", `href="?cursor=50&amp;state=not_arrived"`)
	s.teacher.call(422, "GET", path+"?cursor=-1", "")
}

func TestOnlyAnOperatorSeesTheOperatorsPages(t *testing.T) {
	s := newSchool(t)
	invitation := s.invite(`"template": "lab", "seats": 1`)
	author := s.signedIn("ana", "author")
	for _, path := range []string{"/ui/classes", "/ui/classes/" + invitation.ID, "/ui/pools", "/ui/rollouts", "/ui/rollouts/lab"} {
		author.call(403, "GET", path, "")
	}
}
