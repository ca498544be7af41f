package jobs

import (
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"
)

// Replace has Nomad stop an allocation that is still live and place another.
// No deployment stands in the way of that.
func (c *Client) Replace(ctx context.Context, alloc *Allocation) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.nomad.Allocations().Stop(&api.Allocation{ID: alloc.ID}, c.query(ctx, alloc.Namespace))
	if err != nil && !notFound(err) {
		return fmt.Errorf("stop allocation %s: %w", alloc.ID, err)
	}
	return nil
}

// Reschedule has Nomad replace a job's failed allocations without the usual
// delay. It reports false if the job's deployment would keep Nomad from it.
func (c *Client) Reschedule(ctx context.Context, namespace, id string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	deployment, _, err := c.nomad.Jobs().LatestDeployment(id, c.query(ctx, namespace))
	if err != nil {
		return false, fmt.Errorf("read the deployment of job %s: %w", id, err)
	}
	if deployment != nil && deployment.Status != api.DeploymentStatusSuccessful && deployment.Status != api.DeploymentStatusCancelled {
		return false, nil
	}
	err = c.Evaluate(ctx, namespace, id)
	return err == nil, err
}

// Evaluate has Nomad place what a job lacks, and replace without the usual delay
// the failed allocations that no deployment holds back. The job need not exist.
func (c *Client) Evaluate(ctx context.Context, namespace, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, _, err := c.nomad.Jobs().EvaluateWithOpts(id, api.EvalOptions{ForceReschedule: true}, c.write(ctx, namespace))
	if err != nil && !noSuchJob(err) {
		return fmt.Errorf("reschedule job %s: %w", id, err)
	}
	return nil
}
