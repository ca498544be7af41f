package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/health"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
)

// replayed is how many of its latest events the model gives a new subscriber.
const replayed = 15

var (
	errNoNomad   = errors.New("no contact with Nomad")
	errNoConsul  = errors.New("no contact with Consul")
	errReplyLost = errors.New("the reply was lost")
)

// view is one replica's connection to the model, in place of a jobs.Client and a
// health.Watcher. What it knows comes from events, which the simulation may hold back.
type view struct {
	*cluster
	cut bool
	// write is told of each change before it is made. If it returns an error, the reply is lost.
	write func(what, job string) error

	heard     int    // events of the log
	heardFrom uint64 // the index from which none was missed
	known     map[string]*knownJob
	watchers  map[string]func() // by environment
}

type knownJob struct {
	live       bool
	allocs     map[string]*jobs.Allocation
	evaluation *api.Evaluation
}

func newView(c *cluster) *view {
	v := &view{cluster: c, known: map[string]*knownJob{}, watchers: map[string]func(){}, write: func(string, string) error { return nil }}
	v.heardFrom = c.index
	v.connect()
	return v
}

// connect lists everything, and hears again what Nomad can replay.
func (v *view) connect() {
	oldest := max(len(v.log)-replayed, 0)
	if oldest > v.heard {
		v.heardFrom = v.log[oldest].index
	} else if v.heard == 0 {
		v.heardFrom = 0
	}
	for v.cut, v.heard = false, oldest; v.behind(); {
		v.hear()
	}
	v.list()
}

// list is the periodic listing, which alone shows what was collected.
func (v *view) list() {
	for id, known := range v.known {
		known.live = v.jobs[id] != nil && !v.jobs[id].stopped
	}
	for id, j := range v.jobs {
		v.job(id).live = !j.stopped
	}
	for _, a := range v.allocs {
		if a.Wanted() || a.ClientStatus != api.AllocClientStatusComplete || v.job(a.JobID).allocs[a.ID] != nil {
			v.job(a.JobID).allocs[a.ID] = new(a.Allocation)
		}
	}
	for _, e := range v.log {
		if e.evaluation != nil {
			v.job(e.job).evaluation = e.evaluation
		}
	}
	v.wakeAll()
}

func (v *view) job(id string) *knownJob {
	if v.known[id] == nil {
		v.known[id] = &knownJob{allocs: map[string]*jobs.Allocation{}}
	}
	return v.known[id]
}

func (v *view) behind() bool { return !v.cut && v.heard < len(v.log) }

// hear takes the next event. One that comes again changes nothing that is newer.
func (v *view) hear() {
	e := v.log[v.heard]
	v.heard++
	switch known := v.job(e.job); {
	case e.alloc != nil:
		if before := known.allocs[e.alloc.ID]; before == nil || before.ModifyIndex < e.alloc.ModifyIndex {
			known.allocs[e.alloc.ID] = e.alloc
		}
	case e.evaluation != nil:
		known.evaluation = e.evaluation
	case e.live != nil:
		known.live = *e.live
	}
	v.wake(e.job)
}

func (v *view) wake(job string) {
	if environment, _ := jobs.EnvironmentOf(job); v.watchers[environment] != nil {
		v.watchers[environment]()
	}
}

func (v *view) wakeAll() {
	for _, wake := range v.watchers {
		wake()
	}
}

func (v *view) reach() error {
	if v.cut {
		return errNoNomad
	}
	return nil
}

// change makes a write, unless Nomad is out of reach.
func (v *view) change(what, job string, do func()) error {
	if v.cut {
		return errNoNomad
	}
	err := v.write(what, job)
	do()
	return err
}

func (v *view) Namespace() string { return api.DefaultNamespace }

func (v *view) Watch(environment string, wake func()) func() {
	v.watchers[environment] = wake
	return func() {}
}

func (v *view) Known(id string) (jobs.Snapshot, error) {
	known := v.job(id)
	snapshot := jobs.Snapshot{Live: known.live, Evaluation: known.evaluation}
	for _, a := range slices.SortedFunc(maps.Values(known.allocs), func(a, b *jobs.Allocation) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) }) {
		collected := !v.behind() && !slices.ContainsFunc(v.allocs, func(other *alloc) bool { return other.ID == a.ID })
		if collected || !a.Wanted() && a.ClientStatus == api.AllocClientStatusComplete {
			snapshot.Ended = append(snapshot.Ended, a)
		} else {
			snapshot.Allocations = append(snapshot.Allocations, a)
		}
	}
	return snapshot, v.reach()
}

func (v *view) Snapshot(ctx context.Context, namespace, id string) (jobs.Snapshot, error) {
	snapshot, err := v.Known(id)
	if err == nil && !snapshot.Live {
		standing, _ := v.Lookup(ctx, namespace, id)
		snapshot.Live = standing.Live
	}
	return snapshot, err
}

func (v *view) Node(id string) *api.Node {
	return v.nodes[slices.IndexFunc(v.nodes, func(node *api.Node) bool { return node.ID == id })]
}

func (v *view) Index() (uint64, error) {
	if v.heard == 0 {
		return v.heardFrom, v.reach()
	}
	return v.log[v.heard-1].index, v.reach()
}

func (v *view) HeardAll(_, id string, since uint64) (bool, error) {
	v.unheard[id] = v.unheard[id] || v.heardFrom > since
	return v.heardFrom <= since, v.reach()
}

func (v *view) Lookup(_ context.Context, _, id string) (jobs.Standing, error) {
	if j := v.jobs[id]; j != nil && !v.cut {
		return jobs.Standing{Live: !j.stopped, Index: j.index}, nil
	}
	return jobs.Standing{}, v.reach()
}

func (v *view) Allocations(_ context.Context, _, id string) (allocs []*jobs.Allocation, _ error) {
	if v.cut {
		return nil, errNoNomad
	}
	for _, a := range v.allocsOf(id) {
		allocs = append(allocs, new(a.Allocation))
	}
	return allocs, nil
}

func (v *view) find(id string) *alloc {
	if i := slices.IndexFunc(v.allocs, func(a *alloc) bool { return a.ID == id }); i >= 0 {
		return v.allocs[i]
	}
	return nil
}

func (v *view) RunsSince(_ context.Context, known *jobs.Allocation, index uint64) (bool, error) {
	a := v.find(known.ID)
	return known.ModifyIndex >= index && a != nil && a.jobIndex >= index, v.reach()
}

func (v *view) Validate(_ context.Context, job *api.Job) error {
	if slices.ContainsFunc(job.TaskGroups, func(group *api.TaskGroup) bool { return group.Meta["refused"] != "" }) && !v.cut {
		return failure.New(failure.InvalidJob, "Nomad refused the job")
	}
	return v.reach()
}

func (v *view) Diff(_ context.Context, job *api.Job) (map[string][]string, error) {
	fields := map[string][]string{}
	for _, group := range job.TaskGroups {
		if held := v.jobs[*job.ID].spec.LookupTaskGroup(*group.Name); held != nil && jobs.Count(held) != jobs.Count(group) {
			fields[*group.Name] = []string{"Count"}
		}
	}
	return fields, v.reach()
}

func (v *view) WouldReplace(_ context.Context, job *api.Job) (groups []string, _ error) {
	for _, a := range v.allocsOf(*job.ID) {
		if group := job.LookupTaskGroup(a.TaskGroup); a.Wanted() && !a.Exited() && group != nil && !sameTasks(a.spec, group) {
			groups = append(groups, a.TaskGroup)
		}
	}
	return groups, v.reach()
}

func (v *view) Forbidden(context.Context, error) bool { return false }

// Logs gives each allocation one line, which quotes what its task was told.
func (v *view) Logs(known *jobs.Allocation, _ jobs.LogOptions) workload.LogReader {
	return logReader{v.find(known.ID)}
}

type logReader struct{ *alloc }

func (r logReader) Read(_ context.Context, _ bool, emit func(jobs.LogLine) error) error {
	if r.alloc == nil {
		return nil
	}
	return emit(jobs.LogLine{Task: r.spec.Tasks[0].Name, Stream: "stdout", Text: "using " + r.spec.Tasks[0].Env["USES"]})
}

func (v *view) Register(ctx context.Context, job *api.Job, index uint64) (written uint64, err error) {
	if err := v.Validate(ctx, job); err != nil {
		return 0, err
	}
	if standing, _ := v.Lookup(ctx, "", *job.ID); standing.Index != index {
		return 0, jobs.ErrConflict
	}
	text, _ := json.Marshal(job)
	own, _ := jobs.Decode(text)
	err = v.change("registers", *job.ID, func() { written = v.register(own) })
	return written, err
}

func (v *view) Stop(_ context.Context, _, id string) error {
	return v.change("stops", id, func() { v.deregister(id, false) })
}

func (v *view) Purge(_ context.Context, _, id string) error {
	return v.change("purges", id, func() { v.deregister(id, true) })
}

func (v *view) Replace(_ context.Context, known *jobs.Allocation) error {
	return v.change("replaces "+known.ID+" of", known.JobID, func() {
		if a := v.find(known.ID); a != nil {
			v.move(a)
		}
	})
}

func (v *view) Reschedule(ctx context.Context, namespace, id string) (bool, error) {
	if v.deploying(id) {
		return false, v.reach()
	}
	err := v.Evaluate(ctx, namespace, id)
	return err == nil, err
}

func (v *view) Evaluate(_ context.Context, _, id string) error {
	return v.change("evaluates", id, func() { v.forceReschedule(id) })
}

// Promote is never called, since the model has no canaries.
func (v *view) Promote(context.Context, string, string, string, []string) error {
	return errors.ErrUnsupported
}

func (v *view) List(context.Context) (listed []jobs.Listed, _ error) {
	for _, id := range slices.Sorted(maps.Keys(v.jobs)) {
		listed = append(listed, jobs.Listed{ID: id, Meta: v.jobs[id].spec.Meta, Stopped: v.jobs[id].stopped})
	}
	return listed, v.reach()
}

func (v *view) ReadCluster() (capacity.ClusterUpdate, error) {
	cluster, err := v.Cluster()
	return capacity.ClusterUpdate{Nodes: slices.Clone(cluster.Nodes), Holdings: cluster.Holdings, Whole: true}, err
}

func (v *view) Cluster() (jobs.Cluster, error) {
	cluster := jobs.Cluster{Nodes: v.nodes}
	for _, a := range v.allocs {
		if !a.Exited() {
			cluster.Holdings = append(cluster.Holdings, jobs.Holding{AllocID: a.ID, JobID: a.JobID, Group: a.TaskGroup, NodeID: a.NodeID, MemoryMB: a.memoryMB})
		}
	}
	return cluster, v.reach()
}

func (v *view) OnCapacity(func()) func() { return func() {} }

// API is never called, since no volume of the model takes a single writer.
func (v *view) API() *api.Client { return nil }

// checks is the model of Consul.
type checks struct{ *view }

func (c checks) Check(_ context.Context, target health.Target) (health.Report, error) {
	switch a := c.find(target.AllocID); {
	case c.consulDown:
		return health.Report{}, errNoConsul
	case a == nil || a.unlisted:
		return health.Report{Reason: "0 of 1 checks are registered in Consul"}, nil
	case a.passing:
		return health.Report{Healthy: true}, nil
	}
	return health.Report{Reason: `check "http" is critical`, Tolerance: 5 * time.Second}, nil
}

func (checks) Watch(string, func()) func() { return func() {} }
func (checks) Forget(string, string)       {}
