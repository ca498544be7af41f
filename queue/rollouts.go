package queue

import (
	"context"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.RolloutsOf = func(q any) backstage.Rollouts { return rollouts{q.(*Queue)} }
}

type rollouts struct{ q *Queue }

type listRolloutsArgs struct {
	After string `json:"after,omitempty"`
	Limit int    `json:"limit"`
}

type rolloutItemsArgs struct {
	ID     string   `json:"id"`
	Fields []string `json:"fields,omitempty"`
	After  string   `json:"after,omitempty"`
	Before string   `json:"before,omitempty"`
	Limit  int      `json:"limit,omitempty"`
}

var (
	readRolloutScript  = newScript[readOrTakeArgs, backstage.RolloutReading]("read_rollout")
	listRolloutsScript = newScript[listRolloutsArgs, []backstage.Rollout]("list_rollouts")
	rolloutItemsScript = newScript[rolloutItemsArgs, []string]("rollout_items")
	writeRolloutScript = newScript[backstage.RolloutWrite, done]("write_rollout")
)

func (r rollouts) Read(ctx context.Context, id string) (backstage.RolloutReading, error) {
	return readRolloutScript.run(ctx, r.q, readOrTakeArgs{ID: id})
}

func (r rollouts) Take(ctx context.Context, hide time.Duration) (backstage.RolloutReading, error) {
	return readRolloutScript.run(ctx, r.q, readOrTakeArgs{Hide: hide.Milliseconds()})
}

func (r rollouts) List(ctx context.Context, after string, limit int) ([]backstage.Rollout, error) {
	return listRolloutsScript.run(ctx, r.q, listRolloutsArgs{after, limit})
}

func (r rollouts) Items(ctx context.Context, id string, requests []string) ([]string, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	return rolloutItemsScript.run(ctx, r.q, rolloutItemsArgs{ID: id, Fields: requests})
}

func (r rollouts) ItemsBetween(ctx context.Context, id, after, before string, limit int) ([]string, error) {
	return rolloutItemsScript.run(ctx, r.q, rolloutItemsArgs{ID: id, After: after, Before: before, Limit: limit})
}

func (r rollouts) Before(ctx context.Context, id, request string) (string, error) {
	found, err := r.Items(ctx, id, []string{"before:" + request})
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", refuse(ErrNotFound, "rollout %s has not changed request %s", id, request)
	}
	return found[0], nil
}

func (r rollouts) Write(ctx context.Context, write backstage.RolloutWrite) error {
	return writeRolloutScript.do(ctx, r.q, write)
}

func (r rollouts) Change(ctx context.Context, change backstage.RolloutChange, write backstage.RolloutWrite) error {
	return changeScript.do(ctx, r.q, changeArgs{
		ID: change.Request, Change: change.Change, IfChanges: &change.Changes, IfState: change.State, Rollout: &write,
	})
}

func (r rollouts) Listen(id string) (<-chan struct{}, func()) {
	return r.q.hints.Listen("rollout:" + id)
}
