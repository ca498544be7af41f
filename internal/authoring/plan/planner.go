// Package plan asks modules what a template would need, without changing
// anything: at push, before admission and before a change.
package plan

import (
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// Kinds finds modules. It is a *kinds.Catalog.
type Kinds interface {
	Module(ctx context.Context, kind string) (stages.Module, stages.Description, error)
	List(ctx context.Context) ([]stages.Description, error)
}

// Nomad says whether it would accept a job, and what nodes it has. It is a *jobs.Client.
type Nomad interface {
	Validate(ctx context.Context, job *api.Job) error
	Cluster() (jobs.Cluster, error)
}

// Options configures a Planner.
type Options struct {
	Kinds Kinds
	Jobs  Nomad
	// Files reads periodic blocks.
	Files kinds.Renderer
}

// Planner is safe for concurrent use. It keeps nothing between calls.
type Planner struct {
	kinds Kinds
	jobs  Nomad
	files kinds.Renderer
}

// New returns a planner.
func New(options Options) *Planner {
	return &Planner{kinds: options.Kinds, jobs: options.Jobs, files: options.Files}
}
