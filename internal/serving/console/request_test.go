package console

import (
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func TestOnlyARouteIsSaidToSeeUseOrToKeepItsAddress(t *testing.T) {
	for name, test := range map[string]struct {
		stage queue.StageStatus
		sees  bool
	}{
		"a route":         {queue.StageStatus{Kind: "route", State: "done"}, true},
		"a skipped route": {queue.StageStatus{Kind: "route", State: "skipped"}, false},
		"a job":           {queue.StageStatus{Kind: "job", State: "done"}, false},
	} {
		r := wire.Request{
			ID: "a", Template: "lab", State: queue.Claimed, IdleAt: time.Now(),
			Stages: map[string]queue.StageStatus{"web": test.stage}, Outputs: map[string]any{"url": "http://web.test"},
		}
		for _, path := range []string{"/ui/room/a", "/ui/requests/a"} {
			page := pageFromAnswers(path, map[string]any{"/job/a": r})
			wantWords(t, page, "Are you still there?", "POST /job/a/activity")
			if strings.Contains(page, "unless it is used") != test.sees {
				t.Errorf("with %s, %s is wrong about use: %s", name, path, page)
			}
		}
		r.State, r.IdleAt = queue.Asleep, time.Time{}
		page := pageFromAnswers("/ui/room/a", map[string]any{"/job/a": r})
		if strings.Contains(page, "at the same address") != test.sees || strings.Contains(page, `href="http://web.test"`) != test.sees {
			t.Errorf("with %s, the room is wrong about its address: %s", name, page)
		}
	}
}

func TestTheRoomOfASleeperGivesOnlyTheEarlierOfItsEnds(t *testing.T) {
	const days = 24 * time.Hour
	soon, late := time.Now().Add(3*days), time.Now().Add(9*days)
	for want, r := range map[string]wire.Request{
		"released in 3 days unless it is woken": {State: queue.Asleep, SleepEndsAt: soon, ExpiresAt: late},
		"yours for another 3 days":              {State: queue.Asleep, SleepEndsAt: late, ExpiresAt: soon},
	} {
		page := pageFromAnswers("/ui/room/a", map[string]any{"/job/a": r})
		if wantWords(t, page, want); strings.Contains(page, "9 days") {
			t.Errorf("the room promises a time that will not come: %s", page)
		}
	}
}

func TestARequestsPageNamesWhatItWaitsOn(t *testing.T) {
	root := newLobby(t).teacher
	first := root.joinList(`"template": "lab", "name": "fetch", "each": [{}, {}]`)
	second := root.joinList(`"template": "lab", "labels": {"course": "bio"}, "after": [{"request": "fetch", "on": "ended"}]`)
	wantWords(t, root.see("/ui/requests/"+second), "fetch waiting however it ends", `href="/ui/requests/`+first+`"`, "course=bio", "/ui/requests?label=course%3dbio")
	root.see("/ui/requests/"+first, `href="/ui/requests/`+first+`/members"`)
}

func TestAReturningGuestIsToldWhyTheirRequestEnded(t *testing.T) {
	s := newSchool(t)
	lab, ana := s.invite(`"template": "lab", "seats": 1`), s.browser()
	r := ana.ask(lab, lab.Path, "")
	s.teacher.call(200, "DELETE", "/job/"+r.ID, "")
	wantWords(t, ana.see(lab.Path), "Your last request ended", "Released by root", `href="/ui/room/`+r.ID+`"`, `data-call="POST /job"`)
}

func TestARouteThatCountsNothingIsNotSaidToSeeUse(t *testing.T) {
	s := newSchool(t)
	for activity, sees := range map[string]bool{
		`count = "none"`:  false,
		`count = "calls"`: true,
		"count = \"none\"\nask = \"/status\"\nfield = \"used\"": true,
	} {
		s.store("lab", "stage \"route\" \"web\" {\nto = { address = \"127.0.0.1:1\" }\nactivity {\n"+activity+"\n}\n}")
		r := wire.Request{
			ID: "a", Template: "lab", Revision: 1, State: queue.Claimed, IdleAt: time.Now(),
			Stages: map[string]queue.StageStatus{"web": {Kind: "route", State: "done"}},
		}
		template := decode[wire.Template](t, s.teacher.see("/templates/lab"))
		page := pageFromAnswers("/ui/room/a", map[string]any{"/job/a": r, "/templates/lab:1": template})
		if wantWords(t, page, "Are you still there?"); strings.Contains(page, "unless it is used") != sees {
			t.Errorf("with %s, the room is wrong about use: %s", activity, page)
		}
	}
}
