package plan

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// twinJob returns a stage's job as another request would have it, or nil if the
// made-up values of that request are refused. An error is an outage.
func twinJob(ctx context.Context, module stages.Module, template *templates.Template, scope templates.Scope, call stages.Call) (*api.Job, error) {
	config, err := template.Vary(template.Stage(call.Stage), scope)
	var planned stages.Plan
	if err == nil {
		call.Config, call.Provisional = config, true
		if call.Request.ID != "" {
			call.Request.ID = "another"
		}
		planned, err = module.Plan(ctx, call)
	}
	var job *api.Job
	if err == nil && planned.Workload != nil {
		job, err = jobs.Decode(planned.Workload.Job)
	}
	if errors.As(err, new(*failure.Failure)) || errors.As(err, new(*templates.Error)) {
		return nil, nil
	}
	return job, err
}

// dropOwnVolumes takes out of the demands those volumes that the twin job calls
// otherwise. They are named after the request or by an earlier stage, so the name
// at hand holds neither for the other requests of the shape nor, if it is a
// placeholder, for this one.
func dropOwnVolumes(demands []jobs.Demand, twin *api.Job) {
	shared := map[string]bool{}
	for _, group := range twin.TaskGroups {
		for _, volume := range group.Volumes {
			if volume != nil {
				shared[volume.Source] = true
			}
		}
	}
	for i := range demands {
		d := &demands[i]
		d.Volumes = slices.DeleteFunc(d.Volumes, func(v jobs.Volume) bool { return !shared[v.Source] })
		maps.DeleteFunc(d.HostVolumes, func(source string, _ bool) bool { return !shared[source] })
	}
}

func hasVolumes(d jobs.Demand) bool { return len(d.Volumes)+len(d.HostVolumes) > 0 }
