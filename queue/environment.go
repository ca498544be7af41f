package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"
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
	// Building is as in Snapshot.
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
	// TTL is the request's own, and Idle and Max are its template's.
	TTL, Idle, Max time.Duration
}

var environmentsScript = newScript("environments")

func readEnvironment(r *record) Environment {
	e := Environment{
		ID: r.text("id"), Spec: readSpec(r), Request: r.text("request"), Owner: r.text("owner"),
		Warm: r.int("warm") == 1, Building: r.int("building") == 1,
		State: cmp.Or(r.text("state"), Starting), Reason: r.text("reason"),
		Needs: r.raw("needs"), Finished: strings.Fields(r.text("finished")),
		Pending: r.text("pending"), PendingSince: r.time("pending_since"),
		AdmittedAt: r.time("admitted"), ClaimedAt: r.time("claimed"), ExpiresAt: r.time("expires"), StoppedAt: r.time("stopped"),
		TTL: r.duration("ttl"), Idle: r.duration("idle"), Max: r.duration("max"),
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
		reply, err := q.run(ctx, environmentsScript, args{"cursor": cursor}).Slice()
		if err != nil {
			return nil, err
		}
		for _, part := range asList(reply[1]) {
			if e := readEnvironment(asRecord(part)); !seen[e.ID] {
				seen[e.ID], all = true, append(all, e)
			}
		}
		if cursor = asText(reply[0]); cursor == "0" {
			return all, nil
		}
	}
}

// EnvironmentsByID reads a few environments, leaving out those that are gone.
func (q *Queue) EnvironmentsByID(ctx context.Context, ids []string) ([]Environment, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	reply, err := q.run(ctx, environmentsScript, args{"ids": ids}).Slice()
	if err != nil {
		return nil, err
	}
	var found []Environment
	for _, part := range asList(reply[1]) {
		found = append(found, readEnvironment(asRecord(part)))
	}
	return found, nil
}
