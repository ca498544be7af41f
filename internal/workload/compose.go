package workload

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
)

// metaRenewal is the group meta that format 1 changed to have a group replaced. It
// stays, since dropping it would replace the group again.
const metaRenewal = "usher_repair"

// Compose returns the live jobs as Sync would register them. They share their
// parts with the ledger, so the caller must not change them.
func (l *Ledger) Compose(installation string) []*api.Job {
	var composed []*api.Job
	for _, job := range l.Jobs {
		if !job.Retired {
			composed = append(composed, l.compose(job, installation, l.groupsOf(job)))
		}
	}
	return composed
}

// compose gives a job meta that never changes, since a change would replace
// every allocation. Its name is its ID, which makes ${JOB} differ between
// environments.
func (l *Ledger) compose(job *Job, installation string, groups []*api.TaskGroup) *api.Job {
	composed := *job.Frame
	composed.ID, composed.Name = new(job.ID), new(job.ID)
	if job.Namespace != "" {
		composed.Namespace = new(job.Namespace)
	}
	composed.Meta = map[string]string{
		jobs.MetaInstallation: installation,
		jobs.MetaEnvironment:  l.Environment,
		jobs.MetaTemplate:     l.Template,
	}
	composed.TaskGroups = groups
	return &composed
}

// stagesOf names the stages in a job, in a fixed order.
func (l *Ledger) stagesOf(job *Job) []string {
	names := slices.Sorted(maps.Keys(l.Stages))
	return slices.DeleteFunc(names, func(stage string) bool { return l.Stages[stage].Job != job.ID })
}

func (l *Ledger) groupsOf(job *Job) []*api.TaskGroup {
	var groups []*api.TaskGroup
	for _, stage := range l.stagesOf(job) {
		groups = append(groups, l.Stages[stage].groups()...)
	}
	return groups
}

// groups returns what the entry puts in its job.
func (e *Entry) groups() []*api.TaskGroup {
	groups := slices.Clone(e.Groups)
	if e.Refusal != nil {
		groups = slices.Clone(e.Accepted)
	}
	for i, group := range groups {
		if n := e.Renewals[*group.Name]; n > 0 {
			renewed := *group
			renewed.Meta = map[string]string{}
			maps.Copy(renewed.Meta, group.Meta)
			renewed.Meta[metaRenewal] = strconv.Itoa(n)
			groups[i] = &renewed
		}
		if e.Nudges > 0 {
			groups[i] = nudged(*groups[i], e.Nudges)
		}
	}
	return groups
}

// inStage names the stage in a failure. Other errors pass through.
func inStage(err error, stage string) error {
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return staged(f, stage)
	}
	return err
}

func staged(f *failure.Failure, stage string) *failure.Failure {
	named := *f
	named.Stage = stage
	return &named
}
