package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

// Environment is what admission needs to know of an environment.
type Environment struct {
	ID string
	// Spec has no Revision.
	Spec
	// Request is empty for a member of a pool, which is Warm once it is ready.
	Request, Owner string
	Warm           bool
	// State is the request's; for a member, Starting or Stopping.
	State, Reason string
	// Building says that it may need more room than it holds: it is being
	// started, changed or repaired.
	Building bool
	// Needs is what Admit was given, or what a change has made of it. The
	// Finished stages need no room any more.
	Needs    json.RawMessage
	Finished []string
	// Pending is the failure reason that it is paused for, since a time on the
	// snapshot's Clock.
	Pending      string
	PendingSince time.Time

	AdmittedAt, ClaimedAt, ExpiresAt, StoppedAt time.Time
	// TTL and TimeLimit are the request's own, and Idle and Max are its template's.
	TTL, TimeLimit, Idle, Max time.Duration
	// Running is as in Status, and RanAt is when that was first so.
	Running bool
	RanAt   time.Time

	share backstage.Share
}

type environmentsArgs struct {
	Cursor string   `json:"cursor,omitempty"`
	IDs    []string `json:"ids,omitempty"`
	Brief  bool     `json:"brief,omitempty"`
}

type environmentsReply struct {
	Cursor       string        `reply:"cursor"`
	Environments []Environment `reply:"environments"`
}

var environmentsScript = newScript[environmentsArgs, environmentsReply]("environments")

func (e *Environment) decodeReply(part any) error {
	return decodeRecord(part, func(r *record) { *e = readEnvironment(r) })
}

func readEnvironment(r *record) Environment {
	e := Environment{
		ID: r.text("id"), Spec: readSpec(r), Request: r.text("request"), Owner: r.text("owner"),
		Warm: r.int("warm") == 1, Building: r.int("building") == 1,
		State: cmp.Or(r.text("state"), Starting), Reason: r.text("reason"),
		Needs: r.raw("needs"), Finished: strings.Fields(r.text("finished")),
		Pending: r.text("pending"), PendingSince: r.time("pending_since"),
		AdmittedAt: r.time("admitted"), ClaimedAt: r.time("claimed"), ExpiresAt: r.time("expires"), StoppedAt: r.time("stopped"),
		TTL: r.duration("ttl"), Idle: r.duration("idle"), Max: r.duration("max"), TimeLimit: r.duration("time_limit"),
		Running: r.int("running") == 1, RanAt: r.time("ran"), share: readShare(r),
	}
	if r.has("stop") {
		e.State = Stopping
	}
	return e
}

// Environments lists every environment. It reads in pages, not at one instant.
func (q *Queue) Environments(ctx context.Context) ([]Environment, error) {
	var all []Environment
	seen := map[string]bool{}
	for cursor := "0"; ; {
		reply, err := environmentsScript.run(ctx, q, environmentsArgs{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		for _, e := range reply.Environments {
			if !seen[e.ID] {
				seen[e.ID], all = true, append(all, e)
			}
		}
		if cursor = reply.Cursor; cursor == "0" {
			return all, nil
		}
	}
}

// EnvironmentsByID reads a few environments, leaving out those that are gone.
func (q *Queue) EnvironmentsByID(ctx context.Context, ids []string) ([]Environment, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	reply, err := environmentsScript.run(ctx, q, environmentsArgs{IDs: ids})
	return reply.Environments, err
}
