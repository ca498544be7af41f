package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/usherq/usher/jobs"
)

// Drift names the fields in which a stage's groups in Nomad differ from the
// ledger, as in "Group[web].Count". Ledger.Force and Sync put them back.
func (r *Runner) Drift(ctx context.Context, l *Ledger, stage string) ([]string, error) {
	entry, job := l.find(stage)
	if entry == nil || entry.Since == 0 || jobs.IsBatch(job.Frame) {
		return nil, nil
	}
	// The index proves nothing after ErrCommitFirst, which leaves the job dirty.
	standing, err := r.jobs.Lookup(ctx, job.Namespace, job.ID)
	if err != nil || !standing.Live || (standing.Index == job.Index && !job.Dirty) {
		return nil, err
	}
	fields, err := r.jobs.Diff(ctx, l.compose(job, r.installation, l.groupsOf(job)))
	if err != nil {
		return nil, inStage(err, stage)
	}
	var drift []string
	for _, group := range slices.Sorted(maps.Keys(fields)) {
		for _, field := range fields[group] {
			if job.Groups[group] == stage {
				drift = append(drift, fmt.Sprintf("Group[%s].%s", group, field))
			}
		}
	}
	return drift, nil
}
