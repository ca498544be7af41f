package queue

import (
	"context"
	"time"
)

// JobRecord is what Redis knows of a Nomad job.
type JobRecord string

// The records that a job can have.
const (
	JobLive    JobRecord = "live"
	JobRetired JobRecord = "retired" // its environment ended, or no longer uses it
	JobUnknown JobRecord = "unknown"
)

// keepRetired is how long a job that a frozen replica might still register is remembered.
const keepRetired = 7 * 24 * time.Hour

var jobsScript = newScript("jobs")

// JobRecords looks up Nomad jobs. A job is recorded before it is registered, so
// list them in Nomad first.
func (q *Queue) JobRecords(ctx context.Context, jobs []string) (map[string]JobRecord, error) {
	return q.jobRecords(ctx, jobs, false)
}

// RetireJobs marks those of the jobs that have no record as ones to be stopped,
// and returns all their records.
func (q *Queue) RetireJobs(ctx context.Context, jobs []string) (map[string]JobRecord, error) {
	return q.jobRecords(ctx, jobs, true)
}

func (q *Queue) jobRecords(ctx context.Context, jobs []string, retire bool) (map[string]JobRecord, error) {
	arg := args{"jobs": append([]string{}, jobs...), "retire": retire, "keep": keepRetired.Milliseconds()}
	reply, err := q.run(ctx, jobsScript, arg).StringSlice()
	records := make(map[string]JobRecord, len(reply))
	for i, record := range reply {
		records[jobs[i]] = JobRecord(record)
	}
	return records, err
}
