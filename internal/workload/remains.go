package workload

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// Where a batch's tasks leave their result and their files, below the folder that they share.
// Nomad makes both folders for any driver and opens them to any user. Nothing else could make
// one that is so, short of a further task in every group.
const (
	ResultFile  = "usher-result.json"
	FilesFolder = "tmp"
)

// addResultVariables tells a batch's tasks of those places, unless they set the names themselves.
func addResultVariables(groups []*api.TaskGroup) {
	for _, group := range groups {
		for _, task := range group.Tasks {
			if task.Env == nil {
				task.Env = map[string]string{}
			}
			for name, path := range map[string]string{"USHER_RESULT": ResultFile, "USHER_FILES": FilesFolder} {
				if _, set := task.Env[name]; !set {
					task.Env[name] = "${NOMAD_ALLOC_DIR}/" + path
				}
			}
		}
	}
}

// JobOf returns the job that has a stage's groups, or nil.
func (l *Ledger) JobOf(stage string) *Job {
	_, job := l.find(stage)
	return job
}

// Exited reports, from memory, whether none of these allocations of a job may still run.
func (r *Runner) Exited(job string, ids []string) bool {
	known, err := r.jobs.Known(job)
	return err == nil && !slices.ContainsFunc(known.Allocations, func(a *jobs.Allocation) bool { return mayRun(a) && slices.Contains(ids, a.ID) })
}

// Remains returns those of a job's allocations whose folders may be within reach, oldest first.
func (r *Runner) Remains(ctx context.Context, namespace, job string, ids []string) ([]*jobs.Allocation, error) {
	other := func(a *jobs.Allocation) bool { return !slices.Contains(ids, a.ID) }
	known, err := r.jobs.Known(job)
	allocs := slices.DeleteFunc(latestOf(known.Allocations, known.Ended), other)
	if err != nil || len(allocs) < len(ids) {
		if allocs, err = r.jobs.Allocations(ctx, namespace, job); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(allocs, func(a *jobs.Allocation) bool {
		return other(a) || a.ClientStatus == api.AllocClientStatusLost || isDisconnected(a)
	}), nil
}

// LastLines chooses a stage's evidence from the last lines of each of its streams. Each has an
// equal share, so that a chatty one cannot crowd out the one with the cause.
func LastLines(streams [][]string) (lines []string) {
	for _, stream := range streams {
		share := max(EvidenceLines/len(streams), 3)
		for _, line := range stream[max(len(stream)-share, 0):] {
			if text := []rune(line); len(text) > evidenceWidth {
				line = string(text[:evidenceWidth]) + "…"
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// Single reports whether a stage has one instance of one task.
func (l *Ledger) Single(stage string) bool {
	groups := deref(l.Stages[stage]).Groups
	return len(groups) == 1 && jobs.Count(groups[0]) == 1 && len(groups[0].Tasks) == 1
}
