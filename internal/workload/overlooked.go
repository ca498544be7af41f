package workload

import (
	"cmp"
	"time"

	"github.com/hashicorp/nomad/api"
)

// verdictSlack is how long a node may take to report an allocation's start, or its health.
const verdictSlack = 10 * time.Second

// unjudged is since when an allocation has been healthy with no word of that from
// Nomad, and the versions of it and of its job for which that holds.
type unjudged struct {
	since                time.Time
	allocIndex, jobIndex uint64
}

// overlooked reports whether a node will never call a healthy allocation so.
//
// Each version of a job has the node judge its allocations afresh, from the servers'
// copy of their tasks. If a task has started and the servers have yet to hear, the node
// waits for a start that is past. That holds up drains and fails the deployment. Adding
// a stage often meets that moment, and one more version mends it.
func (r *Runner) overlooked(environment string, job *Job, spec *api.TaskGroup, in *instance) bool {
	if !in.mayBeOverlooked(job, spec) {
		r.unjudged.Remove(in.ID)
		return false
	}
	known, _ := r.unjudged.Get(in.ID)
	if known.allocIndex != in.ModifyIndex || known.jobIndex != job.Index {
		known = unjudged{time.Now(), in.ModifyIndex, job.Index}
		r.unjudged.Add(in.ID, known)
	}
	// A node goes by the update block or the migrate block, and may take two turns of it.
	turn := max(minHealthyTime(spec), *cmp.Or(deref(spec.Migrate).MinHealthyTime, new(defaultMinHealthyTime)))
	return !r.before(known.since.Add(2*turn+verdictSlack), environment) && !job.Dirty && !job.Stuck
}

// mayBeOverlooked holds only while the allocation's start is the last that was heard of it,
// so a version that has not helped is not followed by another.
func (in *instance) mayBeOverlooked(job *Job, spec *api.TaskGroup) bool {
	running, started := in.running(spec)
	return running && in.condition == Healthy && deref(in.DeploymentStatus).Healthy == nil &&
		deref(deref(spec.Update).HealthCheck) != "manual" &&
		in.CreateIndex < job.Index && time.Unix(0, in.ModifyTime).Sub(started).Abs() < verdictSlack
}

// anyOverlooked asks of every instance, since each keeps its own time.
func (r *Runner) anyOverlooked(environment string, job *Job, groups []group) (found bool) {
	for _, g := range groups {
		for _, in := range g.instances {
			found = r.overlooked(environment, job, g.spec, in) || found
		}
	}
	return found
}
