package queue

import (
	"cmp"
	"context"
	"crypto/sha1" //nolint:gosec // names a pool as Redis's Lua does, and guards nothing
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// Window is the part of the list that a snapshot covers.
type Window struct {
	// Shapes is how many shapes to read, from Offset in the order of their best heads.
	Shapes int `json:"shapes"`
	Offset int `json:"offset"`
	// Heads is how many lanes' heads to read of each.
	Heads int `json:"heads"`
}

// Snapshot is what one admission cycle needs, read at one instant.
type Snapshot struct {
	// Now is Redis's time. Clock is that time less all outages, on which
	// deadlines are measured.
	Now, Clock time.Time
	Settings   Settings
	Shapes     []Shape
	// AllShapes counts the shapes, in the window or not.
	AllShapes int
	// Starting counts requests, and Warm the ready members of all pools.
	Starting, Warm int
	// Live counts admitted requests, for the templates in Shapes.
	Live map[string]int
	// Building lists the environments that may need more room than they hold:
	// those being started, changed or repaired.
	Building []Environment
}

// Shape is the waiting requests that need the same room. Each owner has a lane
// of them; lanes of owners at their limit are left out.
type Shape struct {
	// Key names the shape in Annotate.
	Key   string
	Note  Note
	Heads []Head
}

// Head is the first request of a lane. The next shows once it is admitted.
type Head struct {
	Request
	Order Order
	// Since is when it began to wait, on the snapshot's Clock.
	Since time.Time
	// Approved says that the tasks that it was held for are decided.
	Approved bool
}

// Order is a place in the list.
type Order struct {
	Score   int64 `json:"score"`
	Arrival int64 `json:"arrival"`
}

// Compare is negative if o goes first.
func (o Order) Compare(other Order) int {
	return cmp.Or(cmp.Compare(o.Score, other.Score), cmp.Compare(o.Arrival, other.Arrival))
}

// Pool names the pool that can serve the spec.
func (s Spec) Pool() string {
	sum := sha1.Sum([]byte(s.Pins + "\n" + s.Inputs)) //nolint:gosec // see the import
	return hex.EncodeToString(sum[:8])
}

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

	Admitted, Claimed, Expires, Stopped time.Time
	// TTL is the request's own, and Idle and Max are its template's.
	TTL, Idle, Max time.Duration
}

var (
	snapshotScript     = newScript("snapshot")
	environmentsScript = newScript("environments")
	observedScript     = newScript("observed")
)

// Snapshot reads the front of the list. Its cost depends on the window, and not
// on how many requests wait.
func (q *Queue) Snapshot(ctx context.Context, window Window) (Snapshot, error) {
	window.Shapes, window.Heads = max(window.Shapes, 1), max(window.Heads, 1)
	reply, err := q.run(ctx, snapshotScript, window).Slice()
	if err != nil {
		return Snapshot{}, err
	}
	s := Snapshot{
		Now: fromMillis(asInt(reply[0])), Clock: fromMillis(asInt(reply[1])),
		Starting: int(asInt(reply[2])), AllShapes: int(asInt(reply[3])), Warm: int(asInt(reply[4])),
		Settings: Settings{asRecord(reply[5]).fields}, Live: readCounts(reply[6]),
	}
	for _, part := range asList(reply[7]) {
		shape, shapeErr := readShape(asList(part))
		s.Shapes, err = append(s.Shapes, shape), errors.Join(err, shapeErr)
	}
	for _, part := range asList(reply[8]) {
		s.Building = append(s.Building, readEnvironment(asRecord(part)))
	}
	return s, err
}

func readCounts(part any) map[string]int {
	counts := map[string]int{}
	for name, n := range asRecord(part).fields {
		counts[name] = int(asInt(n))
	}
	return counts
}

func readShape(parts []any) (Shape, error) {
	shape := Shape{Key: asText(parts[0]), Note: Note{Reason: asText(parts[1]), Memo: asText(parts[2])}}
	for _, part := range asList(parts[3]) {
		r := asRecord(part)
		request, err := readRequest(r)
		if err != nil {
			return shape, err
		}
		shape.Heads = append(shape.Heads, Head{
			Request: request, Order: Order{r.int64("score"), r.int64("arrival")},
			Since: r.time("since"), Approved: r.has("approved"),
		})
	}
	return shape, nil
}

func readEnvironment(r *record) Environment {
	e := Environment{
		ID: r.text("id"), Spec: readSpec(r), Request: r.text("request"), Owner: r.text("owner"),
		Warm: r.int("warm") == 1, Building: r.int("building") == 1,
		State: cmp.Or(r.text("state"), Starting), Reason: r.text("reason"),
		Needs: r.raw("needs"), Finished: strings.Fields(r.text("finished")),
		Pending: r.text("pending"), PendingSince: r.time("pending_since"),
		Admitted: r.time("admitted"), Claimed: r.time("claimed"), Expires: r.time("expires"), Stopped: r.time("stopped"),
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

// Observed is what the past says about the future.
type Observed struct {
	// Start, Hold and Stop are moving means, by template, of the time from
	// admission to the claim, from there to the release, and from there until
	// the environment is gone. A batch request's run counts as Hold.
	Start, Hold, Stop map[string]time.Duration
	// Taken counts the members that each pool has given out.
	Taken map[string]int
}

// Observed reads the means and counts.
func (q *Queue) Observed(ctx context.Context) (Observed, error) {
	reply, err := q.run(ctx, observedScript, args{}).Slice()
	if err != nil {
		return Observed{}, err
	}
	phases := map[string]map[string]time.Duration{"start": {}, "hold": {}, "stop": {}}
	means := asRecord(reply[0])
	for field := range means.fields {
		if phase, template, _ := strings.Cut(field, ":"); phases[phase] != nil {
			phases[phase][template] = means.duration(field)
		}
	}
	return Observed{Start: phases["start"], Hold: phases["hold"], Stop: phases["stop"], Taken: readCounts(reply[1])}, nil
}
