package jobs

import (
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
)

// Validate asks whether Nomad would accept the job, and Usher could run it.
func (c *Client) Validate(ctx context.Context, job *api.Job) error {
	if err := Supported(job); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.checkRegion(ctx, job); err != nil {
		return err
	}
	// This endpoint checks the token against the job's namespace, not the call's.
	placed := *job
	placed.Namespace = new(c.namespaceOf(job))
	verdict, _, err := c.nomad.Jobs().Validate(&placed, c.write(ctx, *placed.Namespace))
	if err != nil {
		return c.refusalOr(ctx, err, "have Nomad validate a job", job)
	}
	if verdict.Error != "" {
		return failure.New(failure.InvalidJob, "Nomad refused the job: %s", oneLine(verdict.Error))
	}
	return nil
}

// checkRegion refuses a job that Nomad would forward to a region whose events
// this client does not see. Comparing leaders needs no permission.
func (c *Client) checkRegion(ctx context.Context, job *api.Job) error {
	region := deref(job.Region)
	if region == "" || region == api.GlobalRegion {
		return nil
	}
	var leaders [2]string
	for i, name := range []string{"", region} {
		q := c.query(ctx, "")
		q.Region = name
		if _, err := c.nomad.Raw().Query("/v1/status/leader", &leaders[i], q); err != nil {
			return c.refusalOr(ctx, err, "find the leader of region "+region, job)
		}
	}
	if leaders[0] != leaders[1] {
		return failure.New(failure.InvalidJob, "the job is for region %q, and this Usher serves another; run an installation in each region", region)
	}
	return nil
}

// Supported refuses the kinds of job that cannot belong to one request.
func Supported(job *api.Job) error {
	switch kind := deref(job.Type); {
	case kind == api.JobTypeSystem || kind == api.JobTypeSysbatch:
		return failure.New(failure.InvalidJob, `a %s job runs on every node, not once for a request; use type = "service" or "batch"`, kind)
	case job.Periodic != nil:
		return failure.New(failure.InvalidJob, "a periodic job starts on its own schedule; remove the periodic block, and use usher schedule")
	case job.ParameterizedJob != nil:
		return failure.New(failure.InvalidJob, "a parameterized job waits to be dispatched; remove the parameterized block and use variables")
	case job.Multiregion != nil:
		return failure.New(failure.InvalidJob, "Usher serves one region; remove the multiregion block")
	case len(job.TaskGroups) == 0:
		return failure.New(failure.InvalidJob, "the job has no group")
	}
	return nil
}
