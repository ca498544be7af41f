//go:build bench

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
)

// largeNomad stands in for a cluster that no test machine could run. Each node has 16,000 MB, of
// which ten allocations of other jobs take 15,000. A job's one allocation runs as soon as it is
// registered. Job files are parsed by a real Nomad, whose own node is the model for these.
type largeNomad struct {
	URL    string
	parses atomic.Int64

	mu      sync.Mutex
	index   uint64
	nodes   map[string]*nomad.Node
	free    []int // by node
	others  []*nomad.AllocationListStub
	jobs    map[string]*nomad.Job
	running map[string]*nomad.AllocationListStub // by job
	streams map[chan []byte]bool
}

func nodeID(i int) string { return fmt.Sprintf("%08d-0000-0000-0000-000000000000", i) }

func startLargeNomad(b *testing.B, nodes int) *largeNomad {
	stack := teststack.Shared(b)
	listed, _, err := stack.Nomad().Nodes().List(nil)
	must(b, err)
	model, _, err := stack.Nomad().Nodes().Info(listed[0].ID, nil)
	must(b, err)
	model.NodeResources.Memory.MemoryMB, model.NodeResources.Cpu.CpuShares, model.ReservedResources = 16_000, 100_000, nil
	model.NodeResources.Disk.DiskMB = 1 << 20

	n := &largeNomad{
		index: 1, nodes: map[string]*nomad.Node{}, free: slices.Repeat([]int{1000}, nodes), jobs: map[string]*nomad.Job{},
		running: map[string]*nomad.AllocationListStub{}, streams: map[chan []byte]bool{},
	}
	for i := range nodes {
		node := *model
		node.ID, node.Name = nodeID(i), fmt.Sprint("node-", i)
		n.nodes[node.ID] = &node
		for k := range 10 {
			n.others = append(n.others, n.allocate(fmt.Sprint("other-", i%500), "main", i, 1500, k))
		}
	}
	target, err := url.Parse(stack.NomadAddr)
	must(b, err)
	realNomad := httputil.NewSingleHostReverseProxy(target)

	mux := http.NewServeMux()
	mux.Handle("/", realNomad)
	mux.HandleFunc("/v1/jobs/parse", func(w http.ResponseWriter, r *http.Request) { n.parses.Add(1); realNomad.ServeHTTP(w, r) })
	mux.HandleFunc("/v1/event/stream", n.stream)
	for pattern, answer := range map[string]func(http.Header, *http.Request) any{
		"GET /v1/nodes": n.listNodes, "GET /v1/allocations": n.listAllocations, "GET /v1/jobs": n.listJobs,
		"PUT /v1/jobs": n.register, "DELETE /v1/job/{id}": n.deregister,
		"GET /v1/node/{id}":   func(_ http.Header, r *http.Request) any { return n.nodes[r.PathValue("id")] },
		"GET /v1/job/{id}":    func(_ http.Header, r *http.Request) any { return n.jobs[r.PathValue("id")] },
		"GET /v1/evaluations": func(http.Header, *http.Request) any { return []any{} },
		"GET /v1/job/{id}/allocations": func(_ http.Header, r *http.Request) any {
			return slices.DeleteFunc([]*nomad.AllocationListStub{n.running[r.PathValue("id")]}, func(a *nomad.AllocationListStub) bool { return a == nil })
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			n.mu.Lock()
			reply, _ := json.Marshal(answer(w.Header(), r))
			w.Header().Set("X-Nomad-Index", fmt.Sprint(n.index))
			n.mu.Unlock()
			if w.Header().Set("X-Nomad-LastContact", "0"); string(reply) == "null" {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write(reply)
		})
	}
	server := httptest.NewServer(mux)
	b.Cleanup(server.Close)
	n.URL = server.URL
	return n
}

func (n *largeNomad) allocate(job, group string, node, memoryMB, port int) *nomad.AllocationListStub {
	n.index++
	task := &nomad.AllocatedTaskResources{Cpu: nomad.AllocatedCpuResources{CpuShares: 20}, Memory: nomad.AllocatedMemoryResources{MemoryMB: int64(memoryMB)}}
	return &nomad.AllocationListStub{
		ID: fmt.Sprintf("%02x%034d", n.index%256, n.index), Namespace: "default", JobID: job, TaskGroup: group, Name: job + "." + group + "[0]",
		NodeID: nodeID(node), DesiredStatus: "run", ClientStatus: "running", CreateIndex: n.index, ModifyIndex: n.index,
		TaskStates: map[string]*nomad.TaskState{"main": {State: "running", StartedAt: time.Now().Add(-time.Hour)}},
		AllocatedResources: &nomad.AllocatedResources{
			Tasks:  map[string]*nomad.AllocatedTaskResources{"main": task},
			Shared: nomad.AllocatedSharedResources{DiskMB: 300, Ports: []nomad.PortMapping{{Label: "http", Value: 20000 + port}}},
		},
	}
}

func (n *largeNomad) listNodes(http.Header, *http.Request) any {
	var stubs []nomad.NodeListStub
	for _, node := range n.nodes {
		stubs = append(stubs, nomad.NodeListStub{ID: node.ID, Name: node.Name, ModifyIndex: node.ModifyIndex})
	}
	return stubs
}

// listAllocations gives a token only without a prefix, since no prefix has a whole page.
func (n *largeNomad) listAllocations(header http.Header, r *http.Request) any {
	prefix, page := r.FormValue("prefix"), []*nomad.AllocationListStub{}
	for _, allocation := range slices.AppendSeq(slices.Clip(n.others), maps.Values(n.running)) {
		if strings.HasPrefix(allocation.ID, prefix) {
			page = append(page, allocation)
		}
	}
	if size, _ := strconv.Atoi(r.FormValue("per_page")); prefix == "" && size > 0 && size < len(page) {
		header.Set("X-Nomad-NextToken", page[size].ID)
		return page[:size]
	}
	return page
}

func (n *largeNomad) listJobs(_ http.Header, r *http.Request) any {
	stubs := []nomad.JobListStub{}
	for id, job := range n.jobs {
		if strings.HasPrefix(id, r.FormValue("prefix")) {
			stubs = append(stubs, nomad.JobListStub{ID: id, Namespace: "default", Meta: job.Meta, Stop: job.Stop != nil && *job.Stop})
		}
	}
	return stubs
}

func (n *largeNomad) register(_ http.Header, r *http.Request) any {
	var request nomad.JobRegisterRequest
	_ = json.NewDecoder(r.Body).Decode(&request)
	job, group := request.Job, request.Job.TaskGroups[0]
	memoryMB := *group.Tasks[0].Resources.MemoryMB
	n.evaluate(*job.ID, "job-register")
	job.JobModifyIndex = new(n.index)
	n.jobs[*job.ID] = &nomad.Job{ID: job.ID, Meta: job.Meta, JobModifyIndex: job.JobModifyIndex}
	if node := slices.IndexFunc(n.free, func(free int) bool { return free >= memoryMB }); node >= 0 && n.running[*job.ID] == nil {
		n.free[node] -= memoryMB
		n.running[*job.ID] = n.allocate(*job.ID, *group.Name, node, memoryMB, 10+int(n.index%10_000))
		n.publish("Allocation", n.running[*job.ID])
	}
	return nomad.JobRegisterResponse{JobModifyIndex: *job.JobModifyIndex}
}

func (n *largeNomad) deregister(_ http.Header, r *http.Request) any {
	id := r.PathValue("id")
	n.evaluate(id, "job-deregister")
	if job := n.jobs[id]; job != nil {
		job.Stop = new(true)
	}
	if r.FormValue("purge") == "true" {
		delete(n.jobs, id)
	}
	if a := n.running[id]; a != nil {
		node, _ := strconv.Atoi(a.NodeID[:8])
		n.free[node] += int(a.AllocatedResources.Tasks["main"].Memory.MemoryMB)
		n.index++
		a.DesiredStatus, a.ClientStatus, a.TaskStates["main"].State, a.ModifyIndex = "stop", "complete", "dead", n.index
		delete(n.running, id)
		n.publish("Allocation", a)
	}
	return nomad.JobDeregisterResponse{}
}

// endOther ends one of the other jobs' allocations.
func (n *largeNomad) endOther() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.index++
	a := n.others[0]
	n.others, n.free[0] = n.others[1:], n.free[0]+1500
	a.DesiredStatus, a.ClientStatus, a.ModifyIndex = "stop", "complete", n.index
	n.publish("Allocation", a)
}

func (n *largeNomad) evaluate(job, trigger string) {
	n.index++
	n.publish("Evaluation", nomad.Evaluation{
		JobID: job, Namespace: "default", TriggeredBy: trigger, Status: "complete", CreateIndex: n.index, ModifyIndex: n.index,
	})
}

func (n *largeNomad) publish(topic string, payload any) {
	line, _ := json.Marshal(object{"Index": n.index, "Events": []object{{"Payload": object{topic: payload}}}})
	for stream := range n.streams {
		stream <- append(line, '\n')
	}
}

func (n *largeNomad) stream(w http.ResponseWriter, r *http.Request) {
	lines := make(chan []byte, 100_000)
	n.mu.Lock()
	n.streams[lines] = true
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.streams, lines)
	}()
	for http.NewResponseController(w).Flush() == nil {
		select {
		case line := <-lines:
			_, _ = w.Write(line)
		case <-r.Context().Done():
			return
		}
	}
}
