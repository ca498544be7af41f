package queue

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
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
	// TimeLimit is the longest that its batch stages may run.
	TimeLimit time.Duration
	// After keeps it waiting until other requests have ended.
	After []Predecessor
	// Each makes it an array, whose members differ from it only in their inputs and shapes.
	// An error ends the submission, and nothing is stored. MaxRunning bounds those admitted at once.
	Each       iter.Seq2[Spec, error]
	MaxRunning int
	// IdempotencyKey makes a repeat return the owner's earlier request, provided
	// that Digest, a hash of what the client sent, is the same.
	IdempotencyKey, Digest string

	askedFor string
}

// submitArgs has the names of the request's hash fields.
type submitArgs struct {
	Spec
	ID             string `json:"id"`
	Owner          string `json:"owner"`
	Priority       int    `json:"priority"`
	Name           string `json:"name,omitempty"`
	Labels         string `json:"labels,omitempty"`
	AskedFor       string `json:"asked_for,omitempty"`
	TTL            int64  `json:"ttl,omitempty"`
	MaxWait        int64  `json:"max_wait,omitempty"`
	TimeLimit      int64  `json:"time_limit,omitempty"`
	Deadline       int64  `json:"deadline,omitempty"`
	NotBefore      int64  `json:"not_before,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	Digest         string `json:"digest,omitempty"`
	After          string `json:"after,omitempty"`
	Total          int    `json:"total,omitempty"`
	RowBytes       int    `json:"row_bytes,omitempty"`
	MaxRunning     int    `json:"max_running,omitempty"`

	Groups   string                   `json:"groups,omitempty"`
	Schedule *backstage.ScheduleWrite `json:"schedule,omitempty"`
}

type submitReply struct {
	Created bool    `reply:"created"`
	Request Request `reply:"request"`
}

type earlierArgs struct {
	Owner          string `json:"owner"`
	IdempotencyKey string `json:"idempotency_key"`
	Digest         string `json:"digest"`
}

var (
	submitScript  = newScript[submitArgs, submitReply]("submit")
	earlierScript = newScript[earlierArgs, Request]("earlier")
)

// Submit stores a request and returns it, and whether it is new. It fails with
// ErrLimit, ErrNameTaken, or ErrConflict for a key used with another body.
func (q *Queue) Submit(ctx context.Context, s Submission) (Request, bool, error) {
	args, err := s.buildArgs()
	if err != nil {
		return Request{}, false, err
	}
	args.Schedule, args.Groups = backstage.ScheduleWriteOf(ctx), backstage.GroupsOf(ctx)
	args.Deadline = toMillis(backstage.InvitationEndOf(ctx))
	var reply submitReply
	if s.Each != nil {
		reply, err = q.submitArray(ctx, s, args)
	} else {
		reply, err = q.store(ctx, args, s.Inputs)
	}
	return reply.Request, reply.Created, err
}

func (q *Queue) store(ctx context.Context, args submitArgs, inputs string) (submitReply, error) {
	if q.replicas > 0 {
		return q.submitReplicated(ctx, args, inputs)
	}
	return submitScript.run(ctx, q, args, inputs)
}

// Earlier returns the request that Submit would take a submission to be a
// repeat of, or ErrNotFound. It reads only the owner, the key and the digest.
func (q *Queue) Earlier(ctx context.Context, s Submission) (Request, error) {
	return earlierScript.run(ctx, q, earlierArgs{Owner: s.Owner, IdempotencyKey: s.IdempotencyKey, Digest: s.Digest})
}

func (s Submission) buildArgs() (submitArgs, error) {
	args := submitArgs{
		Spec: s.Spec, ID: newID(), Owner: s.Owner, Priority: s.Priority, Name: s.Name,
		TTL: s.TTL.Milliseconds(), MaxWait: s.MaxWait.Milliseconds(), NotBefore: toMillis(s.NotBefore),
		TimeLimit: s.TimeLimit.Milliseconds(), AskedFor: s.askedFor,
	}
	args.Inputs = "" // They go beside the JSON, which Redis would be slow to decode.
	if s.Priority == 0 {
		args.Priority = DefaultPriority
	}
	if len(s.Labels) > 0 {
		args.Labels = encodeJSON(s.Labels)
	}
	if s.IdempotencyKey != "" {
		args.IdempotencyKey, args.Digest = s.IdempotencyKey, s.Digest
	}
	if s.Owner == "" || s.Template == "" || s.Shape == "" {
		return args, refuse(ErrInvalid, "a request needs an owner, a template and a shape")
	}
	if s.TTL < 0 || s.MaxWait < 0 || s.TimeLimit < 0 {
		return args, refuse(ErrInvalid, "ttl, max_wait and time_limit cannot be negative")
	}
	if s.MaxRunning < 0 {
		return args, refuse(ErrInvalid, "max_running cannot be negative")
	}
	var err error
	if args.After, err = encodePredecessors(s.After); err != nil {
		return args, err
	}
	return args, checkPriority(args.Priority)
}

func checkPriority(priority int) error {
	if priority < 1 || priority > 100 {
		return refuse(ErrInvalid, "priority runs from 1 to 100, not %d", priority)
	}
	return nil
}

// submitReplicated follows the script with WAIT, which speaks only for the
// writes of its own connection.
func (q *Queue) submitReplicated(ctx context.Context, args submitArgs, inputs string) (submitReply, error) {
	primary, err := q.findPrimary(ctx)
	if err != nil {
		return submitReply{}, classifyError(err)
	}
	var submit, confirm *redis.Cmd
	for _, eval := range []func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd{submitScript.lua().EvalSha, submitScript.lua().Eval} {
		pipe := primary.Pipeline()
		submit = eval(ctx, pipe, q.scriptKeys(), encodeJSON(args), inputs)
		confirm = pipe.Do(ctx, "WAIT", q.replicas, replicaWait.Milliseconds())
		_, _ = pipe.Exec(ctx) // each command has its own error
		if !redis.HasErrorPrefix(submit.Err(), "NOSCRIPT") {
			break
		}
	}
	reply, err := submitScript.readReply(submit)
	if err != nil {
		return reply, err
	}
	if copies, _ := confirm.Int(); copies < q.replicas {
		if args.IdempotencyKey == "" && args.Schedule == nil {
			// The client cannot find this request again, so it must not run.
			_, _ = q.Release(ctx, args.ID, ReleaseOptions{Reason: "it could not be replicated"})
		}
		return submitReply{}, fmt.Errorf("%w: %d of %d replicas confirmed the request", ErrUnavailable, copies, q.replicas)
	}
	return reply, nil
}
