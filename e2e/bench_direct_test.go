//go:build bench

package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// direct is the baseline for a claim: the same job files and checks, driven
// straight against Nomad and Consul. Each file is parsed once, beforehand, and
// one blocking query watches every check.
type direct struct {
	b           *testing.B
	stack       *devstack.Stack
	back, front string // job files

	mu      sync.Mutex
	waiters map[string]chan passing // by service name
}

// passing says when a service's check was seen to pass.
type passing struct {
	service string
	at      time.Time
}

func (d *direct) expect(name string) <-chan passing {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiters[name] = make(chan passing, 1)
	return d.waiters[name]
}

func newDirect(b *testing.B, stack *devstack.Stack, back, front taskJob) *direct {
	task := strings.NewReplacer("@TASK@", teststack.Task(b))
	d := &direct{b: b, stack: stack, back: task.Replace(back.HCL()), front: task.Replace(front.HCL()), waiters: map[string]chan passing{}}
	go d.watch()
	return d
}

func (d *direct) watch() {
	options := (&consul.QueryOptions{}).WithContext(d.b.Context())
	for {
		checks, meta, err := d.stack.Consul().Health().State(consul.HealthPassing, options)
		if err != nil {
			return
		}
		options.WaitIndex = meta.LastIndex
		d.mu.Lock()
		for _, check := range checks {
			if waiter := d.waiters[check.ServiceName]; waiter != nil {
				waiter <- passing{check.ServiceID, time.Now()}
				delete(d.waiters, check.ServiceName)
			}
		}
		d.mu.Unlock()
	}
}

// directJob is one environment, ready to be started.
type directJob struct{ job, front *nomad.Job }

func (d *direct) prepare() directJob {
	parse := func(file string) *nomad.Job {
		job, err := d.stack.Nomad().Jobs().ParseHCL(file, false)
		must(d.b, err)
		job.ID = new("direct-" + strings.ToLower(rand.Text()))
		job.TaskGroups[0].Services[0].Name = *job.ID
		return job
	}
	return directJob{parse(d.back), parse(d.front)}
}

// claim starts the back end, and once that is healthy, adds the front end.
func (d *direct) claim(j directJob) error {
	address, err := d.start(j.job)
	if err != nil {
		return err
	}
	j.front.TaskGroups[0].Tasks[0].Env["back"] = address
	j.job.TaskGroups = append(j.job.TaskGroups, j.front.TaskGroups[0])
	_, err = d.start(j.job)
	return err
}

// start registers a job and returns the address of its last group, once healthy.
func (d *direct) start(job *nomad.Job) (string, error) {
	healthy := d.expect(job.TaskGroups[len(job.TaskGroups)-1].Services[0].Name)
	if _, _, err := d.stack.Nomad().Jobs().Register(job, nil); err != nil {
		return "", err
	}
	service, _, err := d.stack.Consul().Agent().Service((<-healthy).service, nil)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(service.Address, ":", service.Port), nil
}

// remove stops jobs, waits for their tasks to exit, and purges them.
func (d *direct) remove(all ...directJob) {
	for _, purge := range []bool{false, true} {
		for _, j := range all {
			_, _, err := d.stack.Nomad().Jobs().Deregister(*j.job.ID, purge, nil)
			must(d.b, err)
		}
		teststack.Eventually(d.b, "the tasks have exited", func() bool {
			running, _, err := d.stack.Nomad().Allocations().List(&nomad.QueryOptions{
				Filter: `JobID contains "direct-" and (ClientStatus == "running" or ClientStatus == "pending")`,
			})
			return err == nil && len(running) == 0
		})
	}
}
