package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// DefaultPriority is the priority of a request that gives none.
const DefaultPriority = 50

// replicaWait is how long Submit waits for Options.Replicas.
const replicaWait = time.Second

// Submission is a new request.
type Submission struct {
	Spec
	Owner string
	// Name is optional, and unique among the owner's live requests.
	Name   string
	Labels map[string]string
	// Priority runs from 1 to 100, higher first.
	Priority     int
	TTL, MaxWait time.Duration
	NotBefore    time.Time
	// IdempotencyKey makes a repeat return the owner's earlier request, provided
	// that Digest, a hash of what the client sent, is the same.
	IdempotencyKey, Digest string
}

// storedSubmission has the names of the request's hash fields.
type storedSubmission struct {
	Spec
	ID             string `json:"id"`
	Owner          string `json:"owner"`
	Priority       int    `json:"priority"`
	Name           string `json:"name,omitempty"`
	Labels         string `json:"labels,omitempty"`
	TTL            int64  `json:"ttl,omitempty"`
	MaxWait        int64  `json:"max_wait,omitempty"`
	NotBefore      int64  `json:"not_before,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	Digest         string `json:"digest,omitempty"`
}

var submitScript = newScript("submit")

// Submit stores a request and returns it, and whether it is new. It fails with
// ErrLimit, ErrNameTaken, or ErrConflict for a key used with another body.
func (q *Queue) Submit(ctx context.Context, s Submission) (Request, bool, error) {
	stored, err := s.stored()
	if err != nil {
		return Request{}, false, err
	}
	var reply []any
	if q.replicas > 0 {
		reply, err = q.submitReplicated(ctx, stored)
	} else {
		reply, err = q.run(ctx, submitScript, stored).Slice()
	}
	if err != nil {
		return Request{}, false, err
	}
	request, err := readRequest(asRecord(reply[1]))
	return request, asInt(reply[0]) == 1, err
}

var earlierScript = newScript("earlier")

// Earlier returns the request that Submit would take a submission to be a
// repeat of, or ErrNotFound. It reads only the owner, the key and the digest.
func (q *Queue) Earlier(ctx context.Context, s Submission) (Request, error) {
	return requestReply(q.run(ctx, earlierScript, args{"owner": s.Owner, "idempotency_key": s.IdempotencyKey, "digest": s.Digest}))
}

func (s Submission) stored() (storedSubmission, error) {
	stored := storedSubmission{
		Spec: s.Spec, ID: newID(), Owner: s.Owner, Priority: s.Priority, Name: s.Name,
		TTL: s.TTL.Milliseconds(), MaxWait: s.MaxWait.Milliseconds(), NotBefore: millis(s.NotBefore),
	}
	if s.Priority == 0 {
		stored.Priority = DefaultPriority
	}
	if len(s.Labels) > 0 {
		stored.Labels = encode(s.Labels)
	}
	if s.IdempotencyKey != "" {
		stored.IdempotencyKey, stored.Digest = s.IdempotencyKey, s.Digest
	}
	if s.Owner == "" || s.Template == "" || s.Shape == "" {
		return stored, refusal(ErrInvalid, "a request needs an owner, a template and a shape")
	}
	if s.TTL < 0 || s.MaxWait < 0 {
		return stored, refusal(ErrInvalid, "ttl and max_wait cannot be negative")
	}
	return stored, checkPriority(stored.Priority)
}

func checkPriority(priority int) error {
	if priority < 1 || priority > 100 {
		return refusal(ErrInvalid, "priority runs from 1 to 100, not %d", priority)
	}
	return nil
}

// submitReplicated follows the script with WAIT, which speaks only for the
// writes of its own connection.
func (q *Queue) submitReplicated(ctx context.Context, stored storedSubmission) ([]any, error) {
	primary := redis.Cmdable(q.redis)
	if cluster, ok := q.redis.(*redis.ClusterClient); ok {
		node, err := cluster.MasterForKey(ctx, q.prefix)
		if err != nil {
			return nil, classify(err)
		}
		primary = node
	}
	var submit, wait *redis.Cmd
	for _, eval := range []func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd{submitScript.EvalSha, submitScript.Eval} {
		pipe := primary.Pipeline()
		submit = eval(ctx, pipe, q.scriptKeys(), encode(stored))
		wait = pipe.Do(ctx, "WAIT", q.replicas, replicaWait.Milliseconds())
		_, _ = pipe.Exec(ctx) // each command has its own error
		if !redis.HasErrorPrefix(submit.Err(), "NOSCRIPT") {
			break
		}
	}
	reply, err := submit.Slice()
	if err != nil {
		return nil, classify(err)
	}
	if copies, _ := wait.Int(); copies < q.replicas {
		if stored.IdempotencyKey == "" {
			// The client cannot find this request again, so it must not run.
			_, _ = q.Release(ctx, stored.ID, ReleaseOptions{Reason: "it could not be replicated"})
		}
		return nil, fmt.Errorf("%w: %d of %d replicas confirmed the request", ErrUnavailable, copies, q.replicas)
	}
	return reply, nil
}
