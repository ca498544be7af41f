//go:build bench

// Package bench measures Usher on real servers, each figure beside a baseline
// taken in the same run.
package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// One node is kept full by jobs of mixed sizes with fixed leases. Whenever one
// starts, the next of the same seeded sequence is submitted.
const (
	nodeMB       = 4096
	jobsWaiting  = 16
	leaseLength  = 5 * time.Second
	measuredSpan = 35 * time.Second
	samplePeriod = 100 * time.Millisecond
)

var sizesMB = []int{128, 128, 256, 256, 256, 512, 512, 1024}

// leasedJob is a job file with the variable memory.
const leasedJob = `
variable "memory" { type = number }
job "leased" {
  group "main" {
    task "main" {
      driver = "raw_exec"
      config { command = "@TASK@" }
      resources {
        cpu    = 20
        memory = var.memory
      }
    }
  }
}`

// entry is one job's way through a run.
type entry struct {
	id                 string
	memoryMB           int
	submitted, started time.Time
	// first is the first estimate of its start, and informed the first that was
	// given once Usher had seen an environment start and end.
	first, informed estimate
}

type estimate struct{ asked, promised time.Time }

// appendError adds the estimate's error as a share of the wait that really followed.
func (e estimate) appendError(errors []float64, started time.Time) []float64 {
	if e.asked.IsZero() || !started.After(e.asked) {
		return errors
	}
	return append(errors, e.promised.Sub(started).Abs().Seconds()/started.Sub(e.asked).Seconds())
}

// dispatcher is a way to get jobs onto Nomad, and off again after their lease.
type dispatcher interface {
	submit(memoryMB int) (id string)
	// poll fills in what has become known of the entries.
	poll(entries []*entry, allocations []*nomad.AllocationListStub)
}

// go test -tags bench ./bench -run '^$' -bench FullCluster -benchtime 1x
func BenchmarkFullCluster(b *testing.B) {
	job := strings.ReplaceAll(leasedJob, "@TASK@", teststack.Task(b))
	for _, way := range []struct {
		name  string
		start func(*testing.B, *devstack.Stack) dispatcher
	}{
		{"nomad alone", func(b *testing.B, s *devstack.Stack) dispatcher { return newDirect(b, s, job) }},
		{"usher", func(b *testing.B, s *devstack.Stack) dispatcher { return newThroughUsher(b, s, job, "") }},
		// The default of two minutes outlasts the run, so no room is ever kept.
		{"usher keeping room after one lease", func(b *testing.B, s *devstack.Stack) dispatcher {
			return newThroughUsher(b, s, job, leaseLength.String())
		}},
	} {
		b.Run(way.name, func(b *testing.B) {
			stack := teststack.Start(b, devstack.Options{MemoryMB: nodeMB, NoConsul: true})
			keepFull(b, stack, way.start(b, stack))
		})
	}
}

func keepFull(b *testing.B, stack *devstack.Stack, d dispatcher) {
	random, client := rand.New(rand.NewPCG(1, 1)), stack.Nomad()
	var entries []*entry
	var deal []int
	var began, sampled time.Time
	var usedMBSeconds float64
	for began.IsZero() || time.Since(began) < measuredSpan {
		for waiting := len(notStarted(entries)); waiting < jobsWaiting; waiting++ {
			if len(entries)%len(sizesMB) == 0 {
				deal = random.Perm(len(sizesMB)) // so that even a short run has the stated mix
			}
			e := &entry{memoryMB: sizesMB[deal[len(entries)%len(sizesMB)]], submitted: time.Now()}
			e.id, entries = d.submit(e.memoryMB), append(entries, e)
		}
		time.Sleep(samplePeriod)
		allocations, _, err := client.Allocations().List(&nomad.QueryOptions{
			Params: map[string]string{"resources": "true"}, Filter: `ClientStatus == "pending" or ClientStatus == "running"`,
		})
		if err != nil {
			b.Fatal(err)
		}
		now, usedMB := time.Now(), 0
		for _, a := range allocations {
			usedMB += int(a.AllocatedResources.Tasks["main"].Memory.MemoryMB)
		}
		if !began.IsZero() {
			usedMBSeconds += float64(usedMB) * now.Sub(sampled).Seconds()
		} else if usedMB > nodeMB/2 {
			began = now
		}
		sampled = now
		d.poll(entries, allocations)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*usedMBSeconds/nodeMB/sampled.Sub(began).Seconds(), "%utilisation")
	reportWaits(b, entries)
}

func notStarted(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !e.started.IsZero() })
}

// reportWaits counts a job that never started as having waited until now.
func reportWaits(b *testing.B, entries []*entry) {
	var longest time.Duration
	var first, informed []float64
	startedMB, large := 0, 0
	for _, e := range entries {
		if e.started.IsZero() {
			longest = max(longest, time.Since(e.submitted))
			continue
		}
		longest, startedMB = max(longest, e.started.Sub(e.submitted)), startedMB+e.memoryMB
		if e.memoryMB == slices.Max(sizesMB) {
			large++
		}
		first, informed = e.first.appendError(first, e.started), e.informed.appendError(informed, e.started)
	}
	b.ReportMetric(longest.Seconds(), "s-longest-wait")
	b.ReportMetric(float64(len(entries)-len(notStarted(entries))), "started")
	b.ReportMetric(float64(large), "largest-started")
	b.ReportMetric(float64(startedMB), "MB-started")
	for name, errors := range map[string][]float64{"first": first, "informed": informed} {
		if slices.Sort(errors); len(errors) > 0 {
			b.ReportMetric(100*errors[len(errors)/2], "%median-error-"+name)
			b.ReportMetric(float64(len(errors)), "estimates-"+name)
		}
	}
}

// direct registers every job with Nomad at once, and stops it after its lease.
type direct struct {
	b       *testing.B
	jobs    *nomad.Jobs
	parsed  *nomad.Job
	count   int
	running map[string]bool
}

func newDirect(b *testing.B, stack *devstack.Stack, job string) *direct {
	jobs := stack.Nomad().Jobs()
	parsed, err := jobs.ParseHCLOpts(&nomad.JobsParseRequest{JobHCL: job, Variables: "memory = 10", Canonicalize: true})
	if err != nil {
		b.Fatal(err)
	}
	return &direct{b: b, jobs: jobs, parsed: parsed, running: map[string]bool{}}
}

func (d *direct) submit(memoryMB int) string {
	d.count++
	d.parsed.ID, d.parsed.TaskGroups[0].Tasks[0].Resources.MemoryMB = new(fmt.Sprint("direct-", d.count)), &memoryMB
	if _, _, err := d.jobs.Register(d.parsed, nil); err != nil {
		d.b.Fatal(err)
	}
	return *d.parsed.ID
}

func (d *direct) poll(entries []*entry, allocations []*nomad.AllocationListStub) {
	for _, a := range allocations {
		if e := entries[slices.IndexFunc(entries, func(e *entry) bool { return e.id == a.JobID })]; e.started.IsZero() {
			e.started = time.Unix(0, a.CreateTime)
		}
		if a.ClientStatus == nomad.AllocClientStatusRunning && !d.running[a.JobID] {
			d.running[a.JobID] = true
			end := time.AfterFunc(leaseLength, func() { _, _, _ = d.jobs.Deregister(a.JobID, true, nil) })
			d.b.Cleanup(func() { end.Stop() })
		}
	}
}
