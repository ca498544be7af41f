package queue

import (
	"context"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.SchedulesOf = func(q any) backstage.Schedules { return schedules{q.(*Queue)} }
}

type schedules struct{ q *Queue }

// readOrTakeArgs names a schedule or a rollout, or else says how long to hide the one that is due.
type readOrTakeArgs struct {
	ID   string `json:"id,omitempty"`
	Hide int64  `json:"hide,omitempty"`
}

type listSchedulesArgs struct {
	After  string `json:"after"`
	Before string `json:"before"`
	Limit  int    `json:"limit"`
}

var (
	readScheduleScript  = newScript[readOrTakeArgs, backstage.ScheduleReading]("read_schedule")
	listSchedulesScript = newScript[listSchedulesArgs, []backstage.Schedule]("list_schedules")
	writeScheduleScript = newScript[backstage.ScheduleWrite, done]("write_schedule")
)

func (s schedules) Read(ctx context.Context, id string) (backstage.ScheduleReading, error) {
	return readScheduleScript.run(ctx, s.q, readOrTakeArgs{ID: id})
}

func (s schedules) Take(ctx context.Context, hide time.Duration) (backstage.ScheduleReading, error) {
	return readScheduleScript.run(ctx, s.q, readOrTakeArgs{Hide: hide.Milliseconds()})
}

func (s schedules) List(ctx context.Context, after, before string, limit int) ([]backstage.Schedule, error) {
	return listSchedulesScript.run(ctx, s.q, listSchedulesArgs{after, before, limit})
}

func (s schedules) Write(ctx context.Context, write backstage.ScheduleWrite, body string) error {
	_, err := writeScheduleScript.run(ctx, s.q, write, body)
	return err
}

func (s schedules) Listen() (<-chan struct{}, func()) { return s.q.hints.Listen("schedules") }
