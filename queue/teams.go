package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.TeamsOf = func(q any) backstage.Teams { return teams{q.(*Queue)} }
	backstage.ShareOf = func(of any) *backstage.Share {
		if e, ok := of.(*Environment); ok {
			return &e.share
		}
		return &of.(*Request).share
	}
}

type teams struct{ q *Queue }

type teamsArgs struct {
	Owner    string `json:"owner,omitempty"`
	Groups   string `json:"groups,omitempty"`
	Remember bool   `json:"remember,omitempty"`
}

type writeTeamsArgs struct {
	Was     string            `json:"was"`
	Version string            `json:"version,omitempty"`
	Index   map[string]string `json:"index,omitempty"`
}

var (
	teamsScript      = newScript[teamsArgs, backstage.TeamReading]("teams")
	writeTeamsScript = newScript[writeTeamsArgs, done]("write_teams")
)

func (t teams) Read(ctx context.Context, owner string) (backstage.TeamReading, error) {
	return teamsScript.run(ctx, t.q, teamsArgs{Owner: owner, Groups: backstage.GroupsOf(ctx)})
}

func (t teams) RememberGroups(ctx context.Context, owner string) error {
	return teamsScript.do(ctx, t.q, teamsArgs{Owner: owner, Groups: backstage.GroupsOf(ctx), Remember: true})
}

func (t teams) Write(ctx context.Context, was string, all json.RawMessage, index map[string]string) error {
	args := writeTeamsArgs{Was: was, Index: index}
	if all != nil {
		args.Version = rand.Text()
	}
	_, err := writeTeamsScript.run(ctx, t.q, args, []byte(all))
	return err
}

func (t teams) ReadReport(ctx context.Context, part string, into any) error {
	text, err := t.q.redis.HGet(ctx, t.q.prefix+"report", part).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil
	}
	if err != nil {
		return classifyError(err)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("read the admitter's %s: %w", part, err)
	}
	return nil
}

func readShare(r *record) backstage.Share {
	return backstage.Share{
		Line: r.text("line"), Priority: r.int("priority"), Room: r.text("room"), Shared: r.int("shared") == 1,
		DisplacedFor: r.text("displaced_for"), DisplacedAt: r.time("displaced_at"), Preemption: r.text("preemption"),
	}
}
