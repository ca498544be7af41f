package queue

import (
	"context"
	"maps"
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

// jobsBatch is how many jobs one script looks up.
const jobsBatch = 1000

type jobsArgs struct {
	Jobs   []string `json:"jobs,omitempty"`
	Retire bool     `json:"retire"`
	Keep   int64    `json:"keep"`
}

var jobsScript = newScript[jobsArgs, map[string]JobRecord]("jobs")

// JobRecords looks up Nomad jobs. A job is recorded before it is registered, so
// list them in Nomad first.
func (q *Queue) JobRecords(ctx context.Context, jobs []string) (map[string]JobRecord, error) {
	return q.lookUpJobs(ctx, jobs, false)
}

// RetireJobs marks those of the jobs that have no record as ones to be stopped,
// and returns all their records.
func (q *Queue) RetireJobs(ctx context.Context, jobs []string) (map[string]JobRecord, error) {
	return q.lookUpJobs(ctx, jobs, true)
}

func (q *Queue) lookUpJobs(ctx context.Context, jobs []string, retire bool) (map[string]JobRecord, error) {
	all := make(map[string]JobRecord, len(jobs))
	for first := true; first || len(jobs) > 0; first = false { // Even a call with none forgets the old.
		some := jobs[:min(len(jobs), jobsBatch)]
		records, err := jobsScript.run(ctx, q, jobsArgs{Jobs: some, Retire: retire, Keep: keepRetired.Milliseconds()})
		if err != nil {
			return nil, err
		}
		maps.Copy(all, records)
		jobs = jobs[len(some):]
	}
	return all, nil
}
