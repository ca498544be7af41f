package queue

import (
	"context"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.SleepOf = func(q any) backstage.Sleeper { return sleeper{q.(*Queue)} }
	backstage.DormancyOf = func(r any) *backstage.Dormancy { return &r.(*Request).dormancy }
	backstage.SleepRuleOf = func(p any) *backstage.SleepRule { return &p.(*Progress).sleep }
}

type sleeper struct{ q *Queue }

type sleepArgs struct {
	ID      string `json:"id"`
	Reason  string `json:"reason"`
	IfState string `json:"if_state,omitempty"`
}

var (
	sleepScript = newScript[sleepArgs, done]("sleep")
	wakeScript  = newScript[sleepArgs, done]("wake")
)

func (s sleeper) Sleep(ctx context.Context, id, reason string) error {
	return sleepScript.do(ctx, s.q, sleepArgs{id, reason, backstage.SeenStateOf(ctx)})
}

func (s sleeper) Wake(ctx context.Context, id, reason string) error {
	return wakeScript.do(ctx, s.q, sleepArgs{id, reason, backstage.SeenStateOf(ctx)})
}

func (s sleeper) Renew(ctx context.Context, id string) error {
	return prolongScript.do(ctx, s.q, prolongArgs{ID: id, Renew: true})
}
