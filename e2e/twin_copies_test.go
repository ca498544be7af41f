//go:build twin

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

const (
	twinInterval = 10 * time.Second
	// calmFor outlasts a check's interval, so that every check runs once more.
	calmFor = twinInterval + 5*time.Second
	// Four stages in a row may each wait a whole interval for a first check.
	twinPatience = 2 * teststack.Patience
)

// twins is one case under way: a job alone on Nomad, and the same under Usher.
type twins struct {
	twinCase
	*installation

	nomad      *nomad.Client
	node       *devstack.Agent // where every copy starts
	groups     []string
	alone      *twinCopy
	underUsher []*twinCopy
	// located holds what never changes about each allocation, by its ID.
	located map[string]instance
}

// twinCopy is one copy of the job. Only those under Usher have a request.
type twinCopy struct {
	name    string
	jobs    map[string]bool
	request string
	events  *eventStream
	// before and now hold each group's instance, before the event and when last seen.
	before, now map[string]instance
}

// instance is a running allocation, as its task tells of itself.
type instance struct {
	allocation, node, address, pid string
	dataFile, data                 string
}

// keeps is how much of an instance came through. Each value includes those before it.
type keeps int

const (
	keepsNothing keeps = iota
	keepsData
	keepsAllocation
	keepsProcess
)

func (k keeps) String() string {
	return [...]string{"nothing", "only its data", "its data, allocation and address", "its process"}[k]
}

func (c *twinCopy) kept(group string) keeps {
	switch before, now := c.before[group], c.now[group]; {
	case now.data != before.allocation:
		return keepsNothing
	case now.allocation != before.allocation || now.address != before.address:
		return keepsData
	case now.pid != before.pid:
		return keepsAllocation
	default:
		return keepsProcess
	}
}

func startTwins(u *installation, c twinCase) *twins {
	w := &twins{twinCase: c, installation: u, nomad: u.Stack.Nomad(), node: u.Stack.NomadServer, located: map[string]instance{}}
	if c.placement != onSharedNode {
		var err error
		w.node, err = u.Stack.AddClient(u.t.Context(), c.client)
		w.must(err)
	}
	if c.prepare != nil {
		c.prepare(w)
	}
	files := map[string]string{}
	for i := range max(c.stages, 1) {
		group := fmt.Sprint("stage", i+1)
		w.groups, files[group+".nomad.hcl"] = append(w.groups, group), w.jobFile(group)
	}
	w.registerAlone(files)
	u.t.Cleanup(func() {
		if u.t.Failed() {
			w.logHistories()
		}
		w.remove()
	})
	if c.templates == nil {
		c.templates = []string{""}
	}
	for i, body := range c.templates {
		name := fmt.Sprint(strings.ToLower(c.name), "-", i)
		files["usher.hcl"] = w.templateFile(body)
		u.Push(name, files)
		id := u.Submit(name, nil).ID
		w.underUsher = append(w.underUsher, &twinCopy{name: "under Usher {" + body + "}", jobs: map[string]bool{}, request: id, events: u.Events(id)})
	}
	return w
}

// remove leaves the machine to the cases that follow.
func (w *twins) remove() {
	_, _, _ = w.nomad.Jobs().Deregister(w.name, true, nil)
	for _, twin := range w.underUsher {
		_, _ = send(context.Background(), http.MethodDelete, w.URL()+"/job/"+twin.request, nil)
	}
	if w.placement != onSharedNode {
		w.node.PowerOff()
		if w.node.Consul != nil {
			w.node.Consul.PowerOff()
		}
	}
}

func (w *twins) jobFile(group string) string {
	job, nodes := w.job, w.node.Name
	job.Name, job.Interval, job.Vars = group, twinInterval.String(), []string{"UPSTREAM"}
	if w.placement == onOwnNodeWithRoom {
		nodes += "," + w.Stack.NomadServer.Name
		job.Group += fmt.Sprintf("\naffinity {\n attribute = \"${node.unique.name}\"\n value = %q\n weight = 100\n}", w.node.Name)
	}
	job.Group += fmt.Sprintf("\nconstraint {\n attribute = \"${node.unique.name}\"\n operator = \"set_contains_any\"\n value = %q\n}", nodes)
	job.Task += "\nlogs { disabled = true }" // which saves a process for each task
	return job.HCL()
}

func (w *twins) templateFile(body string) string {
	text, upstream := "template \"twin\" {\n"+body+"\n}\n", `""`
	for _, group := range w.groups {
		text += fmt.Sprintf("stage \"job\" %q {\n file = \"%[1]s.nomad.hcl\"\n vars = { UPSTREAM = %s }\n %s\n}\n", group, upstream, w.stage)
		upstream = "stage." + group + ".services.http.address"
		text += fmt.Sprintf("output %q { value = %s }\n", group, upstream)
	}
	return text
}

// registerAlone gives Nomad one job with the groups of all the files.
func (w *twins) registerAlone(files map[string]string) {
	job := &nomad.Job{ID: new(w.name)}
	for _, text := range files {
		parsed, err := w.nomad.Jobs().ParseHCL(strings.ReplaceAll(text, "@TASK@", teststack.Task(w.t)), false)
		w.must(err)
		job.TaskGroups = append(job.TaskGroups, parsed.TaskGroups...)
	}
	_, _, err := w.nomad.Jobs().Register(job, nil)
	w.must(err)
	w.alone = &twinCopy{name: "alone on Nomad", jobs: map[string]bool{w.name: true}}
}

func (w *twins) copies() []*twinCopy { return append([]*twinCopy{w.alone}, w.underUsher...) }

func (w *twins) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// await polls until check finds nothing amiss. A request that ends fails the test at once.
func (w *twins) await(what string, check func() error) {
	w.t.Helper()
	for deadline := time.Now().Add(twinPatience); ; time.Sleep(2 * time.Second) {
		for _, twin := range w.underUsher {
			if _, ended := twin.events.Seen(); ended {
				r := w.Get(twin.request)
				w.t.Fatalf("%s, the request is %s (%+v) while waiting for %s", twin.name, r.State, r.Failure, what)
			}
		}
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("waited %s for %s: %v", twinPatience, what, err)
		}
	}
}

// awaitEach is await for something that must hold of every copy.
func (w *twins) awaitEach(what string, check func(*twinCopy) error) {
	w.t.Helper()
	w.await(what, func() error { return w.checkEach(check) })
}

func (w *twins) checkEach(check func(*twinCopy) error) error {
	for _, twin := range w.copies() {
		if err := check(twin); err != nil {
			return fmt.Errorf("%s: %w", twin.name, err)
		}
	}
	return nil
}

// awaitDeployments waits for the claims, and until Nomad itself calls every copy
// healthy, since it treats a job differently while a deployment runs.
func (w *twins) awaitDeployments() {
	w.awaitEach("the first deployment", func(twin *twinCopy) error {
		if _, err := w.readRequest(twin); err != nil {
			return err
		}
		for job := range twin.jobs {
			deployment, _, err := w.nomad.Jobs().LatestDeployment(job, nil)
			if err != nil || deployment == nil || deployment.Status != nomad.DeploymentStatusSuccessful {
				return fmt.Errorf("job %s has the deployment %+v (error %w)", job, deployment, err)
			}
		}
		return nil
	})
}

func (w *twins) awaitServing() { w.awaitEach("every copy to serve", w.observe) }

// awaitCalm waits until every copy has served, with no change, for calmFor.
func (w *twins) awaitCalm() {
	since := time.Now()
	w.await("calm", func() error {
		err := w.checkEach(func(twin *twinCopy) error {
			last := twin.now
			if err := w.observe(twin); err != nil || maps.Equal(last, twin.now) {
				return err
			}
			return errors.New("it is still changing")
		})
		if err != nil {
			since = time.Now()
		} else if time.Since(since) < calmFor {
			return errors.New("the calm has only just begun")
		}
		return err
	})
}

// markData leaves a file in each allocation's data folder, and notes how things stand.
func (w *twins) markData() {
	for _, twin := range w.copies() {
		twin.before = twin.now
		for group, in := range twin.before {
			if in.node != w.node.NodeID {
				w.t.Fatalf("%s, group %s did not start on %s", twin.name, group, w.node.Name)
			}
			w.must(os.WriteFile(in.dataFile, []byte(in.allocation), 0o600))
		}
	}
}

// readRequest returns the outputs of a request that is claimed and not degraded.
func (w *twins) readRequest(twin *twinCopy) (object, error) {
	if twin.request == "" {
		return nil, nil
	}
	var r struct {
		State, Reason string
		Degraded      bool
		Outputs       object
		Jobs          []string `json:"nomad_jobs"`
	}
	answer := w.Call(http.MethodGet, "/job/"+twin.request, nil)
	if answer.Status == http.StatusServiceUnavailable {
		return nil, errors.New(answer.Body)
	}
	answer.OK().Into(&r)
	for _, job := range r.Jobs {
		twin.jobs[job] = true
	}
	if r.State != "claimed" || r.Degraded {
		return nil, fmt.Errorf("the request is %+v", r)
	}
	return r.Outputs, nil
}

// observe updates twin.now if each group has one instance that serves and,
// under Usher, the outputs and the next stage both have its address.
func (w *twins) observe(twin *twinCopy) error {
	outputs, err := w.readRequest(twin)
	if err != nil {
		return err
	}
	live := slices.DeleteFunc(w.allocations(twin), hasEnded)
	if len(live) != len(w.groups) {
		return fmt.Errorf("%d allocations are live", len(live))
	}
	now := map[string]instance{}
	for _, a := range live {
		if now[a.TaskGroup], err = w.observeAllocation(a); err != nil {
			return fmt.Errorf("allocation %s of %s: %w", a.ID, a.TaskGroup, err)
		}
	}
	for i, group := range w.groups {
		address := now[group].address
		if address == "" || outputs != nil && outputs[group] != address {
			return fmt.Errorf("group %s is at %q, and the outputs are %v", group, address, outputs)
		}
		if outputs != nil && i > 0 {
			if given, err := askTask(address, "/env/UPSTREAM"); given != now[w.groups[i-1]].address {
				return fmt.Errorf("group %s was given the address %q, which is out of date (error %w)", group, given, err)
			}
		}
	}
	twin.now = now
	return nil
}

func (w *twins) observeAllocation(a *nomad.AllocationListStub) (instance, error) {
	if a.DesiredStatus != nomad.AllocDesiredStatusRun || a.ClientStatus != nomad.AllocClientStatusRunning {
		return instance{}, fmt.Errorf("it is %s/%s", a.DesiredStatus, a.ClientStatus)
	}
	in, err := w.locate(a.ID)
	if err == nil {
		in.pid, err = askTask(in.address, "/pid")
	}
	if err != nil {
		return in, err
	}
	data, _ := os.ReadFile(in.dataFile) // A missing file is lost data.
	in.data = string(data)
	if status := w.checkStatus(a.ID); status != "passing" && !w.sick {
		return in, fmt.Errorf("its check is %s", status)
	}
	return in, nil
}

func (w *twins) locate(allocation string) (instance, error) {
	if in, known := w.located[allocation]; known {
		return in, nil
	}
	a, _, err := w.nomad.Allocations().Info(allocation, nil)
	w.must(err)
	port := a.AllocatedResources.Shared.Ports[0]
	in := instance{allocation: a.ID, node: a.NodeID, address: fmt.Sprint(port.HostIP, ":", port.Value)}
	dir, err := askTask(in.address, "/env/NOMAD_ALLOC_DIR")
	if in.dataFile = filepath.Join(dir, "data", "mark"); err == nil {
		w.located[allocation] = in
	}
	return in, err
}

// checkStatus is "passing", "critical" or "missing", with either provider.
func (w *twins) checkStatus(allocation string) string {
	if w.job.Provider == "nomad" {
		checks, _ := w.nomad.Allocations().Checks(allocation, nil)
		for _, check := range checks {
			return map[bool]string{true: "passing", false: "critical"}[check.Status == "success"]
		}
		return "missing"
	}
	query := &consul.QueryOptions{Datacenter: w.client.ConsulDatacenter, Filter: fmt.Sprintf("ServiceID contains %q", allocation)}
	if checks, _, _ := w.Stack.Consul().Health().State(consul.HealthAny, query); len(checks) > 0 {
		return checks[0].Status
	}
	return "missing"
}

// allocations lists all that a copy has had, oldest first.
func (w *twins) allocations(twin *twinCopy) (all []*nomad.AllocationListStub) {
	for job := range twin.jobs {
		listed, _, err := w.nomad.Jobs().Allocations(job, true, nil)
		w.must(err)
		all = append(all, listed...)
	}
	slices.SortFunc(all, func(a, b *nomad.AllocationListStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return all
}

func hasEnded(a *nomad.AllocationListStub) bool {
	return slices.Contains([]string{nomad.AllocClientStatusComplete, nomad.AllocClientStatusFailed, nomad.AllocClientStatusLost}, a.ClientStatus)
}

func askTask(address, path string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	answer, err := send(ctx, http.MethodGet, "http://"+address+path, nil)
	return answer.Body, err
}

func timeOf(e *nomad.TaskEvent) time.Time { return time.Unix(0, e.Time).UTC() }
