package e2e

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"
	"text/template"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
)

// taskJob describes a job file that runs the test task. The zero value is one
// small HTTP service, on the port http, with a Consul check.
type taskJob struct {
	Name     string   // of the job, its group and its task; "main" by default. Stages need different ones to share a job.
	Args     []string // flags of internal/stack/teststack/task; they may use ${var.NAME}
	Vars     []string // string variables, each with the default "" and passed to the task's environment under the same name
	Command  string   // instead of the test task
	Count    int      // 1 by default
	CPU      int      // 20 MHz by default
	MemoryMB int      // 32 by default
	Provider string   // "consul" by default, or "nomad"
	Interval string   // of the check; "1s" by default
	Check    string   // more HCL for the check
	Batch    bool     // no port and no service; give it -exit
	Group    string   // more HCL for the group
	Task     string   // more HCL for the task
}

//go:embed testdata/task.nomad.hcl.tmpl
var taskJobText string

var taskJobTemplate = template.Must(template.New("job").Parse(taskJobText))

// HCL is the job file, for Push or writeFiles.
func (j taskJob) HCL() string {
	j.Name, j.Command, j.Provider = cmp.Or(j.Name, "main"), cmp.Or(j.Command, "@TASK@"), cmp.Or(j.Provider, "consul")
	j.Count, j.CPU, j.MemoryMB = cmp.Or(j.Count, 1), cmp.Or(j.CPU, 20), cmp.Or(j.MemoryMB, 32)
	j.Interval = cmp.Or(j.Interval, "1s")
	var text strings.Builder
	if err := taskJobTemplate.Execute(&text, j); err != nil {
		panic(err)
	}
	return text.String()
}

// Jobs lists the installation's jobs that Nomad has and that are not stopped.
func (u *installation) Jobs() []*nomad.JobListStub {
	u.t.Helper()
	jobs, err := u.listJobs(u.t.Context())
	if err != nil {
		u.t.Fatal(err)
	}
	return slices.DeleteFunc(jobs, func(job *nomad.JobListStub) bool { return job.Stop })
}

// AwaitNoJobs waits until Nomad has no job of the installation, not even a stopped one.
func (u *installation) AwaitNoJobs() {
	u.t.Helper()
	teststack.Eventually(u.t, "no job is left in Nomad", func() bool {
		jobs, err := u.listJobs(u.t.Context())
		return err == nil && len(jobs) == 0
	})
}

// Allocations lists a request's allocations that are meant to run and have not
// ended: all of them, or those of the named groups.
func (u *installation) Allocations(r request, groups ...string) []*nomad.AllocationListStub {
	u.t.Helper()
	all, _, err := u.Stack.Nomad().Allocations().List(everyNamespace(u.t.Context()))
	if err != nil {
		u.t.Fatal(err)
	}
	return slices.DeleteFunc(all, func(a *nomad.AllocationListStub) bool {
		live := a.DesiredStatus == "run" && (a.ClientStatus == "pending" || a.ClientStatus == "running")
		return !live || !slices.Contains(r.NomadJobs, a.JobID) || len(groups) > 0 && !slices.Contains(groups, a.TaskGroup)
	})
}

func (u *installation) listJobs(ctx context.Context) ([]*nomad.JobListStub, error) {
	withMeta := &nomad.JobListOptions{Fields: &nomad.JobListFields{Meta: true}}
	jobs, _, err := u.Stack.Nomad().Jobs().ListOptions(withMeta, everyNamespace(ctx))
	return slices.DeleteFunc(jobs, func(job *nomad.JobListStub) bool { return job.Meta["usher_installation"] != u.Name }), err
}

// purgeJobs gives the shared stack its room back.
func (u *installation) purgeJobs() {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	jobs, _ := u.listJobs(ctx)
	for _, job := range jobs {
		_, _, _ = u.Stack.Nomad().Jobs().Deregister(job.ID, true, (&nomad.WriteOptions{Namespace: job.Namespace}).WithContext(ctx))
	}
}

func everyNamespace(ctx context.Context) *nomad.QueryOptions {
	return (&nomad.QueryOptions{Namespace: "*"}).WithContext(ctx)
}
