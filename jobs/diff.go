package jobs

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"
)

const unchanged = "None"

// Diff names, for each group, the fields in which the job differs from the
// one in Nomad. It gives no values, since they may be secret.
func (c *Client) Diff(ctx context.Context, job *api.Job) (map[string][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	plan, _, err := c.nomad.Jobs().Plan(job, true, c.write(ctx, c.namespaceOf(job)))
	if err != nil {
		return nil, c.refusalOr(ctx, err, "compare job "+deref(job.ID), job)
	}
	fields := map[string][]string{}
	for _, group := range deref(plan.Diff).TaskGroups {
		if group.Type == "Added" {
			fields[group.Name] = []string{"(missing)"}
			continue
		}
		changed := changedFields("", group.Fields, group.Objects)
		for _, task := range group.Tasks {
			changed = append(changed, changedFields("Task["+task.Name+"].", task.Fields, task.Objects)...)
		}
		if len(changed) > 0 {
			slices.Sort(changed)
			fields[group.Name] = slices.Compact(changed)
		}
	}
	return fields, nil
}

// WouldReplace names the groups of which registering the job would replace an
// allocation. Nomad checks every allocation against its node at each
// registration, so that can be a group which has not changed.
func (c *Client) WouldReplace(ctx context.Context, job *api.Job) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	plan, _, err := c.nomad.Jobs().Plan(job, false, c.write(ctx, c.namespaceOf(job)))
	if err != nil {
		return nil, c.refusalOr(ctx, err, "plan job "+deref(job.ID), job)
	}
	var groups []string
	for group, updates := range deref(plan.Annotations).DesiredTGUpdates {
		if updates.DestructiveUpdate+updates.Canary > 0 {
			groups = append(groups, group)
		}
	}
	return groups, nil
}

func changedFields(path string, fields []*api.FieldDiff, objects []*api.ObjectDiff) []string {
	var changed []string
	for _, field := range fields {
		if field.Type != unchanged {
			changed = append(changed, path+field.Name)
		}
	}
	for _, object := range objects {
		if object.Type != unchanged {
			changed = append(changed, changedFields(path+object.Name+".", object.Fields, object.Objects)...)
		}
	}
	return changed
}
