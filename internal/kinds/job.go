package kinds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// Renderer turns a job file into a job. It is a *jobs.Client.
type Renderer interface {
	Render(ctx context.Context, source string, vars map[string]any) (*api.Job, error)
}

// Job is the kind "job". It only renders a job file: the engine runs the result
// as it would any module's workload.
type Job struct {
	stages.Base
	Jobs Renderer
	// Nodes answers require and prefer.
	Nodes NodeFinder
}

type jobConfig struct {
	requirements
	dispatch
	File          string          `json:"file"`
	Source        string          `json:"source"`
	Vars          map[string]any  `json:"vars"`
	Files         any             `json:"files"`
	ReadyWhen     string          `json:"ready_when"`
	PlaceTimeout  stages.Duration `json:"place_timeout"`
	PullTimeout   stages.Duration `json:"pull_timeout"`
	HealthTimeout stages.Duration `json:"health_timeout"`
}

// Describe implements stages.Module.
func (Job) Describe(context.Context) (stages.Description, error) { return describeBuiltIn("job") }

// Plan declares the groups that Apply will return.
func (j Job) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	if call.Action == stages.Destroy {
		return stages.Plan{}, nil
	}
	result, err := j.result(ctx, call)
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return stages.Plan{Failure: f}, nil
	}
	return stages.Plan{Workload: result.Workload}, err
}

// Apply returns the job file's groups.
func (j Job) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	result, err := j.result(ctx, call)
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return failed(f), nil
	}
	return result, err
}

func (j Job) result(ctx context.Context, call stages.Call) (stages.Result, error) {
	var config jobConfig
	if err := exact.Unmarshal(call.Config, &config); err != nil {
		return stages.Result{}, failure.New(failure.InvalidConfig, "%v", err)
	}
	job, err := j.Jobs.Render(ctx, config.Source, config.Vars)
	if err != nil {
		return stages.Result{}, fmt.Errorf("render %s: %w", config.File, err)
	}
	if err := config.makeChild(job); err != nil {
		return stages.Result{}, err
	}
	if err := jobs.Supported(job); err != nil {
		return stages.Result{}, err
	}
	if err := giveFiles(call, config.Files, job); err != nil {
		return stages.Result{}, err
	}
	result, err := j.place(ctx, call, config.requirements, job)
	if err != nil {
		return stages.Result{}, err
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return stages.Result{}, fmt.Errorf("encode %s: %w", config.File, err)
	}
	result.Status, result.Workload = stages.Done, &stages.Workload{
		Job:             encoded,
		PlaceTimeout:    config.PlaceTimeout,
		PullTimeout:     config.PullTimeout,
		HealthTimeout:   config.HealthTimeout,
		ReadyWhenPlaced: config.ReadyWhen == "placed",
	}
	return result, nil
}
