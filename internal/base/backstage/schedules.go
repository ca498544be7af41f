package backstage

import (
	"context"
	"time"
)

// SchedulesOf returns the schedules that a *queue.Queue keeps.
var SchedulesOf func(queue any) Schedules

// Schedules is stored with the waiting list so that one script can make a request and
// move its schedule on. The list knows only when each is due.
type Schedules interface {
	Read(ctx context.Context, id string) (ScheduleReading, error)
	// Take reads the schedule that has been due longest, and hides it from other takers for a while.
	Take(ctx context.Context, hide time.Duration) (ScheduleReading, error)
	// List reads, without their bodies, the first schedules whose IDs lie between two texts.
	List(ctx context.Context, after, before string, limit int) ([]Schedule, error)
	// Write fails with queue.ErrStale or queue.ErrLimit. An empty body keeps the stored one.
	Write(ctx context.Context, write ScheduleWrite, body string) error
	// Listen signals that a schedule may be due sooner than Take said.
	Listen() (signal <-chan struct{}, cancel func())
}

// Schedule is a schedule as it is stored. Its ID is its owner, if any, a newline, and its name.
type Schedule struct {
	ID      string `reply:"id"`
	Version string `reply:"version"`
	Record  string `reply:"record"`
	Body    string `reply:"body"`
	// Request is the last that it made. Its state is empty once it is forgotten.
	Request      string `reply:"request"`
	RequestState string `reply:"request_state"`
}

// ScheduleReading is a schedule, if there was one, at a time on Redis's clock.
type ScheduleReading struct {
	Now      time.Time `reply:"now"`
	Schedule *Schedule `reply:"schedule"`
	// Next is when Take, having found none, may find one.
	Next time.Time `reply:"next"`
}

// ScheduleWrite replaces a schedule's record, or with none removes the schedule,
// provided that its version is still Was.
type ScheduleWrite struct {
	ID      string `json:"id"`
	Was     string `json:"was"`
	Version string `json:"version"`
	Record  string `json:"record,omitempty"`
	// Due is in milliseconds since 1970. Zero is never.
	Due int64 `json:"due,omitempty"`
}

type scheduleKey struct{}

// WithScheduleWrite has Queue.Submit make a write together with the request, or fail with queue.ErrStale.
func WithScheduleWrite(ctx context.Context, write ScheduleWrite) context.Context {
	return context.WithValue(ctx, scheduleKey{}, &write)
}

// ScheduleWriteOf returns what WithScheduleWrite was given, or nil.
func ScheduleWriteOf(ctx context.Context) *ScheduleWrite {
	write, _ := ctx.Value(scheduleKey{}).(*ScheduleWrite)
	return write
}
