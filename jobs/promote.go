package jobs

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Promote promotes a group's canaries, if the job's deployment waits for that
// and all of them are among the allocations given as healthy.
func (c *Client) Promote(ctx context.Context, namespace, id, group string, healthy []string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	deployment, _, err := c.nomad.Jobs().LatestDeployment(id, c.query(ctx, namespace))
	if err != nil {
		return fmt.Errorf("read the deployment of job %s: %w", id, err)
	}
	if deployment == nil || deployment.Status != api.DeploymentStatusRunning {
		return nil
	}
	state := deref(deployment.TaskGroups[group])
	ready := slices.DeleteFunc(state.PlacedCanaries, func(id string) bool { return !slices.Contains(healthy, id) })
	if state.Promoted || state.DesiredCanaries == 0 || len(ready) < state.DesiredCanaries {
		return nil
	}
	if _, _, err := c.nomad.Deployments().PromoteGroups(deployment.ID, []string{group}, c.write(ctx, namespace)); err != nil {
		return fmt.Errorf("promote the canaries of job %s: %w", id, err)
	}
	return nil
}
