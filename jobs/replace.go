package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/wait"
)

const schedulerInterval, schedulerPatience = 25 * time.Millisecond, 3 * time.Second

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
	c.awaitScheduler(ctx, namespace, id)
	_, _, err := c.nomad.Jobs().EvaluateWithOpts(id, api.EvalOptions{ForceReschedule: true}, c.write(ctx, namespace))
	if err != nil && !noSuchJob(err) {
		return fmt.Errorf("reschedule job %s: %w", id, err)
	}
	return nil
}

// awaitScheduler waits a while for the job's evaluations that are due. One that has read a failed
// allocation writes it back with its delay, and so undoes a reschedule that was forced meanwhile.
func (c *Client) awaitScheduler(ctx context.Context, namespace, id string) {
	ctx, cancel := context.WithTimeout(ctx, schedulerPatience)
	defer cancel()
	isDue := func(e *api.Evaluation) bool {
		return e.Status == api.EvalStatusPending && e.WaitUntil.IsZero() && e.Wait == 0
	}
	for {
		evaluations, _, err := c.nomad.Jobs().Evaluations(id, c.query(ctx, namespace))
		if err != nil || !slices.ContainsFunc(evaluations, isDue) || !wait.For(ctx, schedulerInterval) {
			return
		}
	}
}
