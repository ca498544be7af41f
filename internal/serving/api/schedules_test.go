package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const everySecond = `"template": "lab", "cron": "* * * * * * *"`

func newScheduleRig(t *testing.T) jobRig {
	rig := newJobRig(t)
	rig.Schedules = schedule.NewStore(rig.Queue)
	return rig
}

func (a answer) schedule() (s wire.Schedule) {
	a.t.Helper()
	a.want(200).into(&s)
	return s
}

// takeTurn waits until a schedule is due, and returns its turn.
func (r jobRig) takeTurn() (do func()) {
	r.t.Helper()
	teststack.Eventually(r.t, "a schedule to be due", func() bool {
		turn, _, _ := r.scheduleRunner().Take(r.t.Context())
		do = func() {
			if err := turn(r.t.Context()); err != nil {
				r.t.Fatal(err)
			}
		}
		return turn != nil
	})
	return do
}

// runOnce takes a turn, and returns the schedule "s" and its last request.
func (r jobRig) runOnce(headers ...string) (s wire.Schedule, last wire.Request) {
	r.t.Helper()
	r.takeTurn()()
	if s = r.call("GET", "/schedules/s", "", headers...).schedule(); s.LastRequest != nil {
		last = r.call("GET", "/job/"+s.LastRequest.ID, "", headers...).want(200).request()
	}
	return s, last
}

func TestAScheduleIsRefusedWhatItsCallerWouldBe(t *testing.T) {
	rig := newScheduleRig(t)
	ana := rig.signIn("ana")
	for body, want := range map[string]string{
		`"template": "lab"`:                                    "cron: a schedule needs",
		`"template": "lab", "cron": "0 25 * * *"`:              "hour field",
		`"template": "lab", "cron": "0 0 1 1 * 2020"`:          "have passed",
		`"template": "lap", "cron": "@daily"`:                  "template: ",
		everySecond + `, "crons": ["@daily"]`:                  "not both",
		everySecond + `, "time_zone": "Berlin"`:                "time_zone: ",
		everySecond + `, "time_zone": "Local"`:                 "between replicas",
		everySecond + `, "overlap": "forbid"`:                  "overlap: ",
		everySecond + `, "name": "n"`:                          "skip or replace",
		everySecond + `, "labels": {"schedule": "x"}`:          "sets this label",
		everySecond + `, "time_input": "when"`:                 "unknown input",
		everySecond + `, "inputs": {"size": "large"}`:          "size",
		everySecond + `, "each": [{}, {"size": "x"}]`:          "each[1].size",
		everySecond + `, "ttl": "2h"`:                          "longer than",
		everySecond + `, "priority": 99`:                       "your token allows",
		everySecond + `, "owner": "bo"`:                        "act for this owner",
		everySecond + `, "not_before": "2099-01-01T00:00:00Z"`: "not_before: ",
	} {
		var p Problem
		if rig.call("PUT", "/schedules/s", "{"+body+"}", ana...).into(&p); p.Status/100 != 4 || !strings.Contains(p.Detail, want) {
			t.Errorf("%s: got %d %s, want %q", body, p.Status, p.Detail, want)
		}
	}
	rig.call("GET", "/schedules/s", "", ana...).want(404)
}

func TestSchedulesAreTheirOwnersAndBoundedInNumber(t *testing.T) {
	rig := newScheduleRig(t)
	ana, ann, root := rig.signIn("ana"), rig.signIn("ana-b"), rig.signIn("root", "operator")
	rig.call("PUT", "/queue/settings/owner_schedules", `{"value": 101}`, root...).want(200)
	for i := range 101 {
		rig.call("PUT", fmt.Sprint("/schedules/s", i), "{"+everySecond+"}", ana...).want(200)
	}
	rig.call("PUT", "/schedules/more", "{"+everySecond+"}", ana...).want(409)
	rig.call("PUT", "/schedules/s0", "{"+everySecond+"}", ana...).want(200)
	rig.call("PUT", "/schedules/s0", "{"+everySecond+"}", ann...).want(200)
	for want, as := range map[int][]string{101: ana, 1: ann, 102: root} {
		got := 0
		for page, first := (wire.SchedulePage{}), true; first || page.Next != ""; first = false {
			rig.call("GET", "/schedules?cursor="+page.Next, "", as...).want(200).into(&page)
			got += len(page.Items)
		}
		if got != want {
			t.Errorf("%d are listed, want %d", got, want)
		}
	}
	rig.call("POST", "/schedules/s1/off", "", ann...).want(404)
	rig.call("DELETE", "/schedules/s1?owner=ana", "", ann...).want(403)
	rig.call("DELETE", "/schedules/s1?owner=ana", "", root...).want(204)
	rig.call("PUT", "/schedules/more", "{"+everySecond+"}", ana...).want(200)
}

func TestAScheduleSubmitsItsWholeBodyAsItsOwnerAndShowsNoSecret(t *testing.T) {
	rig := newScheduleRig(t)
	ana := rig.signIn("ana")
	put := rig.call("PUT", "/schedules/s", `{`+everySecond+`, "time_zone": "Asia/Kolkata", "time_input": "colour", "priority": 7, "time_limit": "5m",
		"inputs": {"password": "sesame"}, "each": [{"size": 2}, {"password": "sesame2"}], "labels": {"team": "a"}}`, ana...)
	var shown any
	if put.into(&shown); strings.Contains(fmt.Sprint(shown), "sesame") {
		t.Errorf("a secret shows in %v", shown)
	}
	s, r := rig.runOnce(ana...)
	at := put.schedule().NextAt.Format(time.RFC3339)
	if r.Owner != "ana" || r.Priority != 7 || r.TimeLimit != "5m0s" || r.Members.Total != 2 || !strings.Contains(string(r.Inputs), at) ||
		fmt.Sprint(r.Labels) != "map[schedule:s scheduled_for:"+at+" team:a]" || !strings.HasSuffix(at, "+05:30") {
		t.Errorf("for %s it made %+v", at, r)
	}
	if s.NextAt.Sub(s.LastRequest.For) != time.Second || s.LastRequest.State != queue.Waiting {
		t.Errorf("the schedule is %+v", s)
	}
}

func TestTheRulesForOverlapActOnTheLastRequest(t *testing.T) {
	for overlap, want := range map[string]string{"allow": "new, waiting, after 0", "wait": "new, waiting, after 1", "replace": "new, released, after 1", "skip": "same, waiting, after 0"} {
		t.Run(overlap, func(t *testing.T) {
			rig := newScheduleRig(t)
			rig.call("PUT", "/schedules/s", `{`+everySecond+`, "overlap": "`+overlap+`"}`).want(200)
			_, first := rig.runOnce()
			s, second := rig.runOnce()
			got := fmt.Sprintf("%s, %s, after %d", map[bool]string{true: "same", false: "new"}[first.ID == second.ID],
				rig.call("GET", "/job/"+first.ID, "").request().State, len(second.After))
			if got != want || (s.LastSkipped != "") != (overlap == "skip") {
				t.Errorf("got %s and %+v, want %s", got, s, want)
			}
		})
	}
}

func TestATurnTakenBeforeAScheduleWasTurnedOffDoesNothing(t *testing.T) {
	rig := newScheduleRig(t)
	rig.call("PUT", "/schedules/s", `{`+everySecond+`, "overlap": "replace"}`).want(200)
	_, first := rig.runOnce()
	late := rig.takeTurn()
	rig.call("POST", "/schedules/s/off", "").want(200)
	late()
	s := rig.call("PUT", "/schedules/s", `{`+everySecond+`}`).schedule()
	if s.Enabled || !s.NextAt.IsZero() || s.LastRequest.ID != first.ID || s.LastRequest.State != queue.Waiting || s.LastError != nil {
		t.Errorf("the schedule is %+v", s)
	}
}

func TestALimitPutsATimeOffAndARefusalPassesOverIt(t *testing.T) {
	rig := newScheduleRig(t)
	rig.call("PUT", "/queue/settings/owner_waiting", `{"value": 1}`).want(200)
	blocker := rig.post(`{"template": "lab"}`)
	due := rig.call("PUT", "/schedules/s", `{`+everySecond+`, "overlap": "replace", "missed": "all"}`).schedule().NextAt
	if s, _ := rig.runOnce(); !s.NextAt.Equal(due) || !strings.Contains(s.LastError.Detail, "1 of 1") {
		t.Fatalf("at the limit it is %+v", s)
	}
	rig.call("DELETE", "/job/"+blocker.ID, "")
	s, made := rig.runOnce()
	if !s.LastRequest.For.Equal(due) {
		t.Fatalf("below the limit it is %+v", s)
	}
	if _, err := rig.Templates.Retract(t.Context(), "lab:1", templates.RetractOptions{Reason: "it leaks"}); err != nil {
		t.Fatal(err)
	}
	s, last := rig.runOnce()
	if !strings.Contains(s.LastError.Detail, "retracted") || !s.NextAt.After(s.LastError.For) || last.ID != made.ID || last.State != queue.Waiting {
		t.Errorf("with its template retracted it is %+v, %+v, and its last request is %s", s, s.LastError, last.State)
	}
}
