package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// How long things take in the model.
const (
	startTime       = 200 * time.Millisecond
	checkTime       = 500 * time.Millisecond // from a task's start to its first passing check
	killTime        = 300 * time.Millisecond
	restartDelay    = 15 * time.Second
	rescheduleDelay = 30 * time.Second
	deploymentTime  = 10 * time.Second
	nodeMB          = 600
)

// cluster stands in for Nomad's servers and clients, and for Consul. It is as far
// from the real ones as model_test.go allows.
type cluster struct {
	index  uint64
	nodes  []*api.Node
	jobs   map[string]*job
	allocs []*alloc
	made   int
	// folders has the dynamic host volumes, by name.
	folders map[string]*folder
	// log is the event stream.
	log []event
	// succeeded lists the jobs of the batches that have run to their end.
	succeeded []string
	// fates has the last that happened to each job, and unheard the jobs that a replica
	// asked about after it had missed events.
	fates   map[string]fate
	unheard map[string]bool

	consulDown bool
	// onChecks is told when an allocation's checks change, and onStart when its task starts.
	onChecks, onStart func(*alloc)
}

type job struct {
	spec       *api.Job
	index      uint64
	stopped    bool
	registered time.Time
	unplaced   []string // groups
}

type alloc struct {
	jobs.Allocation
	task     api.TaskState
	spec     *api.TaskGroup
	batch    bool
	jobIndex uint64
	memoryMB int
	// then happens at a time, unless something else comes first.
	then func()
	at   time.Time

	passing, sick, unlisted bool
	// A failed one is replaced once it is replaceable, and one that is migrating at once.
	replaceable, migrating bool
	crashes                int
}

// event has an allocation, or else news of a job.
type event struct {
	index      uint64
	job        string
	alloc      *jobs.Allocation
	live       *bool
	evaluation *api.Evaluation
}

type fate int

const (
	neverRegistered fate = iota
	registered
	collected
)

func newCluster(nodes int) *cluster {
	c := &cluster{
		folders: map[string]*folder{},
		index:   1, jobs: map[string]*job{}, fates: map[string]fate{}, unheard: map[string]bool{}, onChecks: func(*alloc) {}, onStart: func(*alloc) {},
	}
	for n := range nodes {
		name := fmt.Sprint("node", n+1)
		c.nodes = append(c.nodes, &api.Node{
			ID: name, Name: name, Datacenter: "dc1", NodePool: api.NodePoolDefault, Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible,
			Attributes: map[string]string{"driver.raw_exec": "1", "consul.version": "1.7.3", volumePlugin: "1"},
			Drivers:    map[string]*api.DriverInfo{"raw_exec": {Detected: true, Healthy: true}},
			NodeResources: &api.NodeResources{
				Cpu: api.NodeCpuResources{CpuShares: 100_000}, Memory: api.NodeMemoryResources{MemoryMB: nodeMB}, Disk: api.NodeDiskResources{DiskMB: 1 << 20},
			},
		})
	}
	return c
}

func (c *cluster) publish(e event) {
	c.index++
	e.index = c.index
	c.log = append(c.log, e)
}

// update publishes an allocation as it is now.
func (c *cluster) update(a *alloc) {
	task := a.task
	task.Events = slices.Clone(task.Events[max(len(task.Events)-10, 0):])
	a.ModifyIndex, a.TaskStates = c.index+1, map[string]*api.TaskState{a.spec.Tasks[0].Name: &task}
	c.publish(event{job: a.JobID, alloc: new(a.Allocation)})
}

func (c *cluster) allocsOf(id string) []*alloc {
	return slices.DeleteFunc(slices.Clone(c.allocs), func(a *alloc) bool { return a.JobID != id })
}

func (c *cluster) register(spec *api.Job) uint64 {
	c.publish(event{job: *spec.ID, live: new(true)})
	j := &job{spec: spec, index: c.index, registered: time.Now()}
	c.jobs[*spec.ID], c.fates[*spec.ID] = j, registered
	c.evaluate(*spec.ID)
	return j.index
}

func (c *cluster) deregister(id string, purge bool) {
	j := c.jobs[id]
	if j == nil {
		return
	}
	c.publish(event{job: id, live: new(false)})
	j.stopped, j.index = true, c.index
	if c.evaluate(id); purge {
		delete(c.jobs, id)
	}
}

// evaluate is the scheduler's look at one job.
func (c *cluster) evaluate(id string) {
	j := c.jobs[id]
	if j == nil {
		return
	}
	before, unplaced := c.index, j.unplaced
	j.unplaced = nil
	for _, a := range c.allocsOf(id) {
		group := j.spec.LookupTaskGroup(a.TaskGroup)
		if n, _ := strconv.Atoi(a.Name[len(a.Name)-2 : len(a.Name)-1]); j.stopped || group == nil || n >= jobs.Count(group) {
			c.stop(a, "alloc not needed due to job update")
		}
	}
	for _, group := range j.spec.TaskGroups {
		for n := 0; n < jobs.Count(group) && !j.stopped; n++ {
			c.reconcile(j, group, fmt.Sprintf("%s.%s[%d]", id, *group.Name, n))
		}
	}
	if c.index != before && len(j.unplaced) > 0 || !slices.Equal(unplaced, j.unplaced) {
		evaluation := &api.Evaluation{ModifyIndex: c.index + 1, FailedTGAllocs: map[string]*api.AllocationMetric{}}
		for _, group := range j.unplaced {
			evaluation.FailedTGAllocs[group] = &api.AllocationMetric{}
			if slices.ContainsFunc(c.nodes, eligible) {
				evaluation.FailedTGAllocs[group].DimensionExhausted = map[string]int{"memory": 1}
			}
		}
		c.publish(event{job: id, evaluation: evaluation})
	}
}

// reconcile gives one name of a group an allocation that runs the job as it is now.
func (c *cluster) reconcile(j *job, group *api.TaskGroup, name string) {
	var holder *alloc
	for _, a := range c.allocsOf(*j.spec.ID) {
		// A batch that was stopped counts as having run.
		if a.Name == name && a.ClientStatus != api.AllocClientStatusLost && (a.Wanted() || a.batch && a.ClientStatus == api.AllocClientStatusComplete) {
			holder = a
		}
	}
	switch {
	case holder == nil:
	case holder.ClientStatus == api.AllocClientStatusUnknown:
		return // The job says that it is not to be replaced.
	case holder.migrating && !holder.Exited():
		c.stop(holder, "alloc is being migrated")
	case holder.ClientStatus == api.AllocClientStatusFailed && holder.replaceable:
		c.stop(holder, "alloc was rescheduled because it failed")
	case !sameTasks(holder.spec, group):
		if c.rolling(j, group) && holder.passing {
			return
		}
		c.stop(holder, "alloc is being updated due to job update")
	default:
		if holder.jobIndex != j.index && !holder.Exited() {
			holder.jobIndex, holder.spec = j.index, group
			c.update(holder)
		}
		return
	}
	if !c.place(j, group, name) && !slices.Contains(j.unplaced, *group.Name) {
		j.unplaced = append(j.unplaced, *group.Name)
	}
}

func sameTasks(a, b *api.TaskGroup) bool {
	if a == b {
		return true
	}
	left, _ := json.Marshal([]any{a.Tasks, a.Meta})
	right, _ := json.Marshal([]any{b.Tasks, b.Meta})
	return string(left) == string(right)
}

// rolling reports whether an update is waiting for one of the group's new allocations.
func (c *cluster) rolling(j *job, group *api.TaskGroup) bool {
	return slices.ContainsFunc(c.allocsOf(*j.spec.ID), func(a *alloc) bool {
		return a.TaskGroup == *group.Name && a.Wanted() && a.jobIndex == j.index && !a.passing
	})
}

func eligible(node *api.Node) bool {
	return node.Status == api.NodeStatusReady && node.SchedulingEligibility == api.NodeSchedulingEligible
}

func (c *cluster) place(j *job, group *api.TaskGroup, name string) bool {
	memoryMB := *group.Tasks[0].Resources.MemoryMB
	i := slices.IndexFunc(c.nodes, func(node *api.Node) bool {
		used := memoryMB
		for _, a := range c.allocs {
			if a.NodeID == node.ID && a.Wanted() && !a.Exited() {
				used += a.memoryMB
			}
		}
		return eligible(node) && c.offers(node, group) && used <= nodeMB
	})
	if i < 0 {
		return false
	}
	c.made++
	a := &alloc{spec: group, batch: jobs.IsBatch(j.spec), jobIndex: j.index, memoryMB: memoryMB, task: api.TaskState{State: "pending"}}
	a.AllocationListStub = api.AllocationListStub{
		ID: fmt.Sprint("alloc", c.made), Name: name, Namespace: api.DefaultNamespace, JobID: *j.spec.ID, TaskGroup: *group.Name,
		NodeID: c.nodes[i].ID, NodeName: c.nodes[i].Name, CreateIndex: c.index + 1,
		DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusPending,
	}
	a.AllocatedResources = &jobs.Allocated{}
	if !a.batch {
		a.AllocatedResources.Shared.Ports = []api.PortMapping{{Label: "http", Value: 20000 + c.made, HostIP: "127.0.0.1"}}
	}
	c.allocs = append(c.allocs, a)
	c.update(a)
	a.after(startTime, func() { c.start(a) })
	return true
}

// advance lets happen what is due, and returns when the next thing is.
func (c *cluster) advance() (next time.Time) {
	before := c.index
	for _, a := range slices.Clone(c.allocs) {
		if then := a.then; then != nil && !a.at.After(time.Now()) && a.ClientStatus != api.AllocClientStatusUnknown {
			a.then = nil
			then()
		}
	}
	if c.index != before {
		c.evaluateBlocked()
	}
	next = time.Now().Add(time.Hour)
	for _, a := range c.allocs {
		if a.then != nil && a.at.Before(next) && a.ClientStatus != api.AllocClientStatusUnknown {
			next = a.at
		}
	}
	return next
}

func (c *cluster) evaluateBlocked() {
	for _, id := range slices.Sorted(maps.Keys(c.jobs)) {
		if len(c.jobs[id].unplaced) > 0 {
			c.evaluate(id)
		}
	}
}

// forceReschedule is an evaluation that does not wait out the reschedule delay.
func (c *cluster) forceReschedule(id string) {
	for _, a := range c.allocsOf(id) {
		if j := c.jobs[id]; j != nil && a.ClientStatus == api.AllocClientStatusFailed && !c.heldByDeployment(a) {
			group := j.spec.LookupTaskGroup(a.TaskGroup)
			a.replaceable = group != nil && (group.ReschedulePolicy == nil || *group.ReschedulePolicy.Attempts > 0)
		}
	}
	c.evaluate(id)
}

func (c *cluster) deploying(id string) bool {
	j := c.jobs[id]
	return j != nil && !jobs.IsBatch(j.spec) && time.Since(j.registered) < deploymentTime
}

func (c *cluster) heldByDeployment(a *alloc) bool {
	return c.deploying(a.JobID) && a.jobIndex == c.jobs[a.JobID].index
}

// collect is Nomad's garbage collection, forced. It sends no event.
func (c *cluster) collect() {
	for _, id := range slices.Sorted(maps.Keys(c.jobs)) {
		if len(c.jobs[id].unplaced) == 0 && !slices.ContainsFunc(c.allocsOf(id), func(a *alloc) bool { return !a.Exited() || a.then != nil }) {
			delete(c.jobs, id)
			c.fates[id] = collected
			c.publish(event{job: id})
		}
	}
	c.allocs = slices.DeleteFunc(c.allocs, func(a *alloc) bool {
		return a.Exited() && (c.jobs[a.JobID] == nil || !a.batch && !a.Wanted())
	})
}

func (c *cluster) changeNode(n int, edit func(*api.Node), each func(*alloc)) {
	node := *c.nodes[n]
	edit(&node)
	c.nodes = slices.Clone(c.nodes)
	c.nodes[n] = &node
	var touched []string
	for _, a := range slices.Clone(c.allocs) {
		if a.NodeID == node.ID && !a.Exited() {
			each(a)
			touched = append(touched, a.JobID)
		}
	}
	for _, id := range touched {
		c.evaluate(id)
	}
	c.evaluateBlocked()
}

func (c *cluster) drain(n int) {
	c.changeNode(n, func(node *api.Node) { node.SchedulingEligibility = api.NodeSchedulingIneligible }, func(a *alloc) { a.migrating = true })
}

// cutOff loses a node's allocations, but for those whose job lets them come back.
func (c *cluster) cutOff(n int) {
	c.changeNode(n, func(node *api.Node) { node.Status = api.NodeStatusDown }, func(a *alloc) {
		switch {
		case a.ClientStatus == api.AllocClientStatusUnknown:
			return
		case a.spec.Disconnect != nil && a.Wanted() && a.ClientStatus == api.AllocClientStatusRunning:
			a.ClientStatus = api.AllocClientStatusUnknown
		default:
			a.ClientStatus, a.DesiredStatus, a.then, a.passing = api.AllocClientStatusLost, api.AllocDesiredStatusStop, nil, false
		}
		c.update(a)
	})
}

func (c *cluster) restore(n int) {
	c.changeNode(n, func(node *api.Node) {
		node.Status, node.SchedulingEligibility = api.NodeStatusReady, api.NodeSchedulingEligible
	}, func(a *alloc) {
		if a.ClientStatus == api.AllocClientStatusUnknown {
			a.ClientStatus = api.AllocClientStatusRunning
			c.update(a)
		}
	})
}

func (c *cluster) move(a *alloc) {
	a.migrating = true
	c.evaluate(a.JobID)
}

// flag returns the value of one of the test task's flags.
func (a *alloc) flag(name string) string {
	args, _ := a.spec.Tasks[0].Config["args"].([]any)
	if i := slices.Index(args, any(name)); i >= 0 {
		return cmp.Or(args[min(i+1, len(args)-1)].(string), "true")
	}
	return ""
}
