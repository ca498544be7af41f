package console

import (
	"net/url"
	"time"

	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/wire"
)

const (
	comingTimes = 5
	runRows     = 25
)

func schedulesPage(v *visit) (*page, error) {
	var list wire.SchedulePage
	err := v.get("/schedules?"+withParameter(v.ownerFilter(), "cursor", v.query.Get("cursor")).Encode(), &list)
	return &page{file: "schedules.html", Title: "Schedules", Section: "schedules", Live: polled, Data: list}, err
}

// scheduleData has a page of the requests that the schedule has made.
type scheduleData struct {
	wire.RequestPage
	Schedule wire.Schedule
	Coming   []time.Time
}

func schedulePage(v *visit) (*page, error) {
	data := &scheduleData{}
	if err := v.get("/schedules/"+v.segment("name")+"?"+v.passOn("owner").Encode(), &data.Schedule); err != nil {
		return nil, err
	}
	s := data.Schedule
	data.Coming = comingTimesOf(s)
	p := &page{file: "schedule.html", Title: "Schedule " + s.Name, Section: "schedules", Live: polled, Data: data}
	// A periodic job's schedule has no owner until it is turned on, and may then be another author's.
	if s.Owner == "" || !v.me.CanActFor(s.Owner) {
		return p, nil
	}
	query := url.Values{"owner": {s.Owner}, "label": {"schedule=" + s.Name}, "cursor": {v.query.Get("cursor")}}
	return p, v.list("/job", query, runRows, &data.RequestPage, &data.RequestPage)
}

// Written gives a time as the schedule's own zone has it.
func (d *scheduleData) Written(t time.Time) string {
	if zone, err := time.LoadLocation(d.Schedule.TimeZone); err == nil {
		t = t.In(zone)
	}
	return t.Format("Mon 2 Jan 2006, 15:04:05 MST")
}

// TimeOf is the time that a request was made for or, if its owner has edited that label, made at.
func (d *scheduleData) TimeOf(r wire.Request) string {
	t, err := time.Parse(time.RFC3339, r.Labels["scheduled_for"])
	if err != nil {
		t = r.CreatedAt
	}
	return d.Written(t)
}

// comingTimesOf returns a schedule's next time and those after it, in its own zone.
func comingTimesOf(s wire.Schedule) (times []time.Time) {
	rules, err := schedule.Timing{Crons: s.Crons, Zone: s.TimeZone}.Rules()
	if err != nil || s.NextAt.IsZero() { // One whose timing is wrong cannot be on.
		return nil
	}
	next := rules.Times.Next(s.NextAt.Add(-time.Second))
	for ; !next.IsZero() && len(times) < comingTimes; next = rules.Times.Next(next) {
		times = append(times, next)
	}
	return times
}
