package workload

import (
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/health"
	"github.com/usherq/usher/jobs"
)

// Nomad is what a Runner needs of Nomad. The methods are those of jobs.Client,
// which Connect adapts; the simulation has a model instead.
type Nomad interface {
	// These answer from memory.
	Namespace() string
	Watch(environment string, wake func()) (cancel func())
	Known(id string) (jobs.Snapshot, error)
	Node(id string) *api.Node
	Index() (uint64, error)
	HeardAll(namespace, id string, since uint64) (bool, error)

	// These may ask Nomad, and change nothing.
	Snapshot(ctx context.Context, namespace, id string) (jobs.Snapshot, error)
	Lookup(ctx context.Context, namespace, id string) (jobs.Standing, error)
	Allocations(ctx context.Context, namespace, id string) ([]*jobs.Allocation, error)
	RunsSince(ctx context.Context, alloc *jobs.Allocation, index uint64) (bool, error)
	Validate(ctx context.Context, job *api.Job) error
	Diff(ctx context.Context, job *api.Job) (map[string][]string, error)
	WouldReplace(ctx context.Context, job *api.Job) ([]string, error)
	Forbidden(ctx context.Context, err error) bool
	Logs(alloc *jobs.Allocation, opts jobs.LogOptions) LogReader

	// These change Nomad. Only Sync and Promote call them.
	Register(ctx context.Context, job *api.Job, index uint64) (uint64, error)
	Stop(ctx context.Context, namespace, id string) error
	Purge(ctx context.Context, namespace, id string) error
	Replace(ctx context.Context, alloc *jobs.Allocation) error
	Reschedule(ctx context.Context, namespace, id string) (bool, error)
	Evaluate(ctx context.Context, namespace, id string) error
	Promote(ctx context.Context, namespace, id, group string, healthy []string) error
}

// LogReader is a *jobs.LogReader.
type LogReader interface {
	Read(ctx context.Context, last bool, emit func(jobs.LogLine) error) error
}

// Health is what a Runner needs of a health.Watcher.
type Health interface {
	Check(ctx context.Context, target health.Target) (health.Report, error)
	Watch(key string, wake func()) (cancel func())
	Forget(key, allocID string)
}

// Connect returns the real Nomad behind a client.
func Connect(client *jobs.Client) Nomad { return realNomad{client} }

type realNomad struct{ *jobs.Client }

func (n realNomad) Logs(alloc *jobs.Allocation, opts jobs.LogOptions) LogReader {
	return n.Client.Logs(alloc, opts)
}
