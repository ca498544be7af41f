// Package plan asks modules what a template would need, without changing
// anything: at push, before admission and before a change.
package plan

import (
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/stages"
)

// Kinds finds modules. It is a *kinds.Catalog.
type Kinds interface {
	Module(ctx context.Context, kind string) (stages.Module, stages.Description, error)
	List(ctx context.Context) ([]stages.Description, error)
}

// Validator asks whether Nomad would accept a job. It is a *jobs.Client.
type Validator interface {
	Validate(ctx context.Context, job *api.Job) error
}

// Options configures a Planner.
type Options struct {
	Kinds Kinds
	Jobs  Validator
}

// Planner is safe for concurrent use. It keeps nothing between calls.
type Planner struct {
	kinds Kinds
	jobs  Validator
}

// New returns a planner.
func New(options Options) *Planner {
	return &Planner{kinds: options.Kinds, jobs: options.Jobs}
}
