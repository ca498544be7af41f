package queue

import (
	"context"

	"github.com/usherq/usher/internal/base/backstage"
)

type relabelArgs struct {
	ID       string            `json:"id"`
	Was      map[string]string `json:"was,omitempty"`
	Labels   string            `json:"labels,omitempty"`
	Detail   string            `json:"detail"`
	Unshares bool              `json:"unshares"`
}

var relabelScript = newScript[relabelArgs, Request]("relabel")

func init() {
	backstage.Relabel = func(ctx context.Context, q any, edit backstage.LabelEdit) (any, error) {
		args := relabelArgs{ID: edit.ID, Was: edit.Was, Detail: edit.Detail, Unshares: edit.Unshares}
		if len(edit.To) > 0 {
			args.Labels = encodeJSON(edit.To) // as the list searches them
		}
		return relabelScript.run(ctx, q.(*Queue), args)
	}
}
