package jobs

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Split takes a job apart so that its groups can share a Nomad job with
// others. Whatever the groups inherit moves down into them; the frame is the
// job without groups, holding what only a job can say. The job is used up.
func Split(job *api.Job) (frame *api.Job, groups []*api.TaskGroup) {
	frame = &api.Job{
		Region: job.Region, Namespace: job.Namespace, Type: job.Type, Priority: job.Priority,
		AllAtOnce: job.AllAtOnce, Datacenters: job.Datacenters, NodePool: job.NodePool, UI: job.UI,
		ConsulNamespace: job.ConsulNamespace, VaultNamespace: job.VaultNamespace,
	}
	var inherited []*api.Constraint
	for _, constraint := range job.Constraints {
		if spansGroups(constraint) {
			frame.Constraints = append(frame.Constraints, constraint)
		} else {
			inherited = append(inherited, constraint)
		}
	}
	for _, group := range job.TaskGroups {
		group.Constraints = slices.Concat(inherited, group.Constraints)
		group.Affinities = slices.Concat(job.Affinities, group.Affinities)
		group.Spreads = slices.Concat(job.Spreads, group.Spreads)
		group.Meta = inheritMeta(job.Meta, group.Meta)
		group.Update = inheritUpdate(job.Update, group.Update)
		group.ReschedulePolicy = inherit(job.Reschedule, group.ReschedulePolicy)
		group.Migrate = inherit(job.Migrate, group.Migrate)
	}
	return frame, job.TaskGroups
}

// spansGroups reports whether a job-level constraint would mean something
// else in a group.
func spansGroups(c *api.Constraint) bool {
	return c != nil && (c.Operand == api.ConstraintDistinctHosts || c.Operand == api.ConstraintDistinctProperty)
}

type mergeable[T any] interface {
	*T
	Copy() *T
	Merge(*T)
}

func inherit[T any, P mergeable[T]](fromJob, own P) P {
	if fromJob == nil {
		return own
	}
	merged := P(fromJob.Copy())
	if own != nil {
		merged.Merge(own)
	}
	return merged
}

func inheritMeta(fromJob, own map[string]string) map[string]string {
	if len(fromJob) == 0 {
		return own
	}
	merged := maps.Clone(fromJob)
	maps.Copy(merged, own)
	return merged
}

// inheritUpdate also takes reverting and promoting away from Nomad: it does
// both for the whole job, which would undo or hold up other stages.
func inheritUpdate(fromJob, own *api.UpdateStrategy) *api.UpdateStrategy {
	if own == nil && fromJob.Empty() && fromJob != nil && fromJob.MaxParallel != nil {
		// A job exported from Nomad says "no deployments" with zeros that a
		// group may not hold.
		return &api.UpdateStrategy{MaxParallel: new(0)}
	}
	merged := inherit(fromJob, own)
	if merged != nil {
		merged.AutoRevert, merged.AutoPromote = nil, nil
	}
	return merged
}

// IsBatch reports whether the job runs to completion.
func IsBatch(job *api.Job) bool { return deref(job.Type) == api.JobTypeBatch }

// CanShare reports whether groups from two frames can be in one job. A batch
// job shares with none, since registering it again would run it again.
func CanShare(a, b *api.Job) bool {
	return !IsBatch(a) && len(a.Constraints) == 0 && SameFrame(a, b)
}

// SameFrame reports whether two frames mean the same to Nomad.
func SameFrame(a, b *api.Job) bool {
	return reflect.DeepEqual(withDefaults(a), withDefaults(b))
}

func withDefaults(frame *api.Job) api.Job {
	filled := *frame
	filled.Region = new(cmp.Or(deref(frame.Region), api.GlobalRegion))
	filled.Type = new(cmp.Or(deref(frame.Type), api.JobTypeService))
	filled.Priority = new(cmp.Or(deref(frame.Priority), api.JobDefaultPriority))
	filled.AllAtOnce = new(deref(frame.AllAtOnce))
	for _, name := range []**string{&filled.Namespace, &filled.NodePool, &filled.ConsulNamespace, &filled.VaultNamespace} {
		*name = new(deref(*name))
	}
	filled.Datacenters = slices.Sorted(slices.Values(frame.Datacenters))
	if len(filled.Datacenters) == 0 {
		filled.Datacenters = []string{"*"}
	}
	return filled
}
