package queue

import (
	"context"
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.Tick = func(ctx context.Context, q any, outage bool) error {
		_, err := q.(*Queue).tick(ctx, tickArgs{Replica: true, Outage: outage})
		return err
	}
	backstage.RetryWithinLimits = func(ctx context.Context, q any, id string) (any, error) {
		return retryScript.run(ctx, q.(*Queue), retryArgs{ID: id, Limited: true, IfState: backstage.SeenStateOf(ctx)})
	}
	backstage.SetAskedFor = func(s any, version string) { s.(*Submission).askedFor = version }
	backstage.AskedForOf = func(r any) string { return r.(*Request).askedFor }
	backstage.ListOf = func(q any) any {
		return backstage.List[Settings, Head, Waiter, Environment, *Admission](backstageList{q.(*Queue)})
	}
}

// How many things one script deals with.
const (
	headsBatch        = 256
	environmentsBatch = 200
	admitBatch        = 16
	frontBatch        = 50
	mostLanes         = 500
)

type backstageList struct{ q *Queue }

type shapesArgs struct {
	Names []string `json:"names"`
	Heads int      `json:"heads"`
	Depth int      `json:"depth,omitempty"`
}

type briefFrontArgs struct {
	Offset int `json:"offset"`
	Limit  int `json:"limit"`
}

type briefFrontReply struct {
	Briefs []Waiter `reply:"briefs"`
	More   bool     `reply:"more"`
}

type lanesArgs struct {
	Names []string `json:"names"`
	Most  int      `json:"most"`
}

type preemptArgs struct {
	headArgs
	Token   string             `json:"token"`
	Room    string             `json:"room,omitempty"`
	Victims []backstage.Victim `json:"victims,omitempty"`
}

type reportArgs struct {
	backstage.Report
	Token string `json:"token"`
}

var (
	lanesScript      = newScript[lanesArgs, []backstage.Lane]("lanes")
	preemptScript    = newScript[preemptArgs, done]("preempt")
	reportScript     = newScript[reportArgs, done]("report")
	overviewScript   = newScript[noArgs, backstage.Overview[Settings]]("overview")
	shapesScript     = newScript[shapesArgs, []backstage.Shape[Head]]("shapes")
	briefFrontScript = newScript[briefFrontArgs, briefFrontReply]("front")
)

func (l backstageList) Overview(ctx context.Context) (backstage.Overview[Settings], error) {
	return overviewScript.run(ctx, l.q, noArgs{})
}

func (l backstageList) Front(ctx context.Context, n int) ([]Waiter, error) {
	var all []Waiter
	seen := map[string]bool{} // The list may move between two parts.
	for offset := 0; offset < n; offset += frontBatch {
		part, err := briefFrontScript.run(ctx, l.q, briefFrontArgs{Offset: offset, Limit: min(frontBatch, n-offset)})
		if err != nil {
			return nil, err
		}
		for _, waiter := range part.Briefs {
			if !seen[waiter.ID] {
				seen[waiter.ID], all = true, append(all, waiter)
			}
		}
		if !part.More {
			break
		}
	}
	return all, nil
}

func (l backstageList) ReadShapes(ctx context.Context, keys []string, heads, depth int) ([]backstage.Shape[Head], error) {
	var all []backstage.Shape[Head]
	for some := range slices.Chunk(keys, max(headsBatch/max(heads, depth), 1)) {
		shapes, err := shapesScript.run(ctx, l.q, shapesArgs{Names: some, Heads: heads, Depth: depth})
		if err != nil {
			return nil, err
		}
		all = append(all, shapes...)
	}
	return all, nil
}

func (l backstageList) FollowShapes(most, heads int) backstage.Follower[backstage.Shape[Head]] {
	return &follower[backstage.Shape[Head]]{
		q: l.q, kind: "shapes", most: most,
		nameOf: func(s backstage.Shape[Head]) string { return s.Key },
		list: func(ctx context.Context) ([]string, error) {
			return l.q.redis.ZRange(ctx, l.q.prefix+"shapes", 0, int64(most)-1).Result()
		},
		read: func(ctx context.Context, keys []string) ([]backstage.Shape[Head], error) {
			return l.ReadShapes(ctx, keys, heads, 0)
		},
	}
}

func (l backstageList) FollowEnvironments() backstage.Follower[Environment] {
	return &follower[Environment]{
		q: l.q, kind: "environments", read: l.readEnvironments,
		nameOf: func(e Environment) string { return e.ID },
		list: func(ctx context.Context) ([]string, error) {
			return l.q.redis.SMembers(ctx, l.q.prefix+"environments").Result()
		},
	}
}

func (l backstageList) readEnvironments(ctx context.Context, ids []string) ([]Environment, error) {
	var all []Environment
	for some := range slices.Chunk(ids, environmentsBatch) {
		reply, err := environmentsScript.run(ctx, l.q, environmentsArgs{IDs: some, Brief: true})
		if err != nil {
			return nil, err
		}
		all = append(all, reply.Environments...)
	}
	return all, nil
}

func (l backstageList) AdmitAll(ctx context.Context, a *Admission, entries []backstage.Entry[Head]) (int, error) {
	all := make([]entryArgs, len(entries))
	for i, entry := range entries {
		if all[i].headArgs = identifyHead(entry.Head); entry.Needs != nil {
			all[i].newEnvironmentArgs = nameEnvironment(entry.Needs)
		}
	}
	admitted := 0
	for admitted < len(all) {
		n, err := admitScript.run(ctx, l.q, admitArgs{a.token, all[admitted:min(admitted+admitBatch, len(all))]})
		if err != nil {
			return admitted, err
		}
		admitted += n
	}
	return admitted, nil
}

func (l backstageList) CountLanes(ctx context.Context, keys []string) ([]backstage.Lane, error) {
	return lanesScript.run(ctx, l.q, lanesArgs{Names: keys, Most: mostLanes})
}

func (l backstageList) Preempt(ctx context.Context, a *Admission, head Head, room string, victims []backstage.Victim) error {
	return preemptScript.do(ctx, l.q, preemptArgs{identifyHead(head), a.token, room, victims})
}

func (l backstageList) Report(ctx context.Context, a *Admission, report backstage.Report) error {
	return reportScript.do(ctx, l.q, reportArgs{report, a.token})
}
