package wire

import (
	"encoding/json"
	"time"
)

// Recurrence is the body of PUT /schedules/{name}: that of POST /job, and when to send it.
type Recurrence struct {
	Submission
	Cron      string   `json:"cron,omitempty" doc:"As in Nomad: minute, hour, day of month, month and day of week." example:"30 2 * * *"`
	Crons     []string `json:"crons,omitempty" doc:"Several expressions, in place of cron."`
	TimeZone  string   `json:"time_zone,omitempty" maxLength:"100" doc:"By default, UTC." example:"Europe/Berlin"`
	Overlap   string   `json:"overlap,omitempty" enum:"allow,skip,wait,replace" doc:"What to do while its last request has not ended. By default, allow."`
	Missed    string   `json:"missed,omitempty" enum:"last,all,none" doc:"Which of the times that passed in an outage still get a request. By default, the last."`
	TimeInput string   `json:"time_input,omitempty" maxLength:"200" doc:"An input that is given each request's time, in RFC 3339."`
	Enabled   *bool    `json:"enabled,omitempty" doc:"By default a new schedule is on, and any other stays as it is."`
}

// Activation is the body of POST /schedules/{name}/on.
type Activation struct {
	Inputs map[string]json.RawMessage `json:"inputs,omitempty" doc:"For a periodic job's schedule: its requests' inputs, in place of those that it had."`
}

// Schedule is a schedule as its clients see it.
type Schedule struct {
	Name     string `json:"name"`
	Owner    string `json:"owner,omitempty" doc:"Whose its requests are. For a periodic job's, whoever last turned it on."`
	Template string `json:"template"`
	Periodic bool   `json:"periodic,omitempty" doc:"It comes from the periodic block of the template of its name."`
	Enabled  bool   `json:"enabled"`
	Edition  string `json:"edition,omitempty" doc:"It changes with what the schedule submits, and when. See if_edition."`

	Crons     []string `json:"crons"`
	TimeZone  string   `json:"time_zone"`
	Overlap   string   `json:"overlap"`
	Missed    string   `json:"missed"`
	TimeInput string   `json:"time_input,omitempty"`

	NextAt      time.Time         `json:"next_at,omitzero" doc:"Absent if it is off, or has no more times."`
	LastRequest *ScheduledRequest `json:"last_request,omitempty"`
	LastError   *ScheduleError    `json:"last_error,omitempty"`
	LastSkipped string            `json:"last_skipped,omitempty" doc:"The last times that its rules left without a request, and why."`

	Request *Submission `json:"request,omitempty" doc:"What it submits, with sensitive inputs masked. A list leaves it out."`
}

// ScheduledRequest is the request that a schedule made for one of its times.
type ScheduledRequest struct {
	ID    string    `json:"id"`
	For   time.Time `json:"for"`
	State string    `json:"state,omitempty" doc:"Absent once the request is no longer kept."`
}

// ScheduleError is why a schedule could not make the request for one of its times.
type ScheduleError struct {
	For    time.Time `json:"for"`
	Detail string    `json:"detail"`
}

// SchedulePage is part of a list of schedules.
type SchedulePage struct {
	Items []Schedule `json:"items"`
	Next  string     `json:"next" doc:"The cursor of the next page; empty on the last."`
}
