package queue

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
)

// The states of a task.
const (
	TaskOpen     = "open"
	TaskApproved = "approved"
	TaskRejected = "rejected"
)

// Task is an approval, or a piece of manual work, that a stage waits for. It
// belongs to the request, so it survives a restart.
type Task struct {
	// ID, State and Votes are set by this package.
	ID      string `json:"id"`
	Request string `json:"request"`
	Stage   string `json:"stage"`
	// Action is "create", "update" or "destroy". Occasion tells this asking from
	// earlier ones. It is empty for the first start of a request that was never changed.
	Action   string   `json:"action"`
	Occasion string   `json:"occasion,omitempty"`
	Key      string   `json:"key"`
	Title    string   `json:"title"`
	Groups   []string `json:"groups"`
	Fields   []string `json:"fields,omitempty"`
	// TimeoutMS rejects the task if it is still open.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// Optional says that the template goes on if the task is rejected.
	Optional bool `json:"optional,omitempty"`
	// Distinct demands a different person for each group.
	Distinct bool `json:"distinct,omitempty"`

	State string `json:"state"`
	Votes []Vote `json:"votes,omitempty"`
	// AskedAt and ExpiresAt are set by Tasks and OpenTasks, while it is open.
	AskedAt   time.Time `json:"asked_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Vote is one person's decision. A time-out is a rejection by nobody.
type Vote struct {
	By string `json:"by,omitempty"`
	// Groups are those that the vote speaks for.
	Groups  []string          `json:"groups,omitempty"`
	Approve bool              `json:"approve"`
	Comment string            `json:"comment,omitempty"`
	Values  map[string]string `json:"values,omitempty"`
	Time    time.Time         `json:"time"`
}

// Identity is the ID that the task has or will get. Whoever asks the same
// question on the same occasion finds the same answer, so the wording of a
// built-in kind's title is part of the stored format.
func (t Task) Identity() string {
	sum := sha256.Sum256([]byte(encodeJSON([]any{t.Stage, t.Action, t.Occasion, t.Key, t.Title, t.Groups})))
	return hex.EncodeToString(sum[:6])
}

// Undecided lists the groups that have yet to approve.
func (t Task) Undecided() []string {
	return slices.DeleteFunc(slices.Clone(t.Groups), func(group string) bool {
		return slices.ContainsFunc(t.Votes, func(v Vote) bool { return v.Approve && slices.Contains(v.Groups, group) })
	})
}

// Rejection says why a rejected task fails its stage.
func (t Task) Rejection() *failure.Failure {
	f := failure.New(failure.Rejected, "%s", t.describeLastVote())
	f.Stage = t.Stage
	return f
}

func (t Task) describeLastVote() string {
	vote := t.Votes[len(t.Votes)-1]
	text := fmt.Sprintf("%q was rejected by %s", t.Title, vote.By)
	switch {
	case vote.By == "":
		text = fmt.Sprintf("%q was not approved within %s", t.Title, time.Duration(t.TimeoutMS)*time.Millisecond)
	case vote.Approve:
		text = fmt.Sprintf("%q was approved by %s", t.Title, vote.By)
	}
	if vote.Comment != "" {
		text += ": " + vote.Comment
	}
	return text
}

// Awaiting says in plain words whom the tasks wait for.
func Awaiting(tasks []Task) string {
	var groups []string
	for _, task := range tasks {
		groups = append(groups, task.Undecided()...)
	}
	if len(groups) == 0 {
		return "awaiting approval"
	}
	slices.Sort(groups)
	return "awaiting approval by " + strings.Join(slices.Compact(groups), " and ")
}

func (t *Task) decodeReply(part any) error { return decodeJSON(part, t) }

type taskArgs struct {
	ID      string `json:"id"`
	JSON    string `json:"json"`
	Stage   string `json:"stage"`
	Detail  string `json:"detail"`
	Timeout int64  `json:"timeout,omitempty"`
}

// buildTaskArgs opens tasks for a request, or for those that they name if it is empty.
func buildTaskArgs(request string, tasks []Task) []taskArgs {
	list := make([]taskArgs, len(tasks))
	for i, task := range tasks {
		task.ID, task.State, task.Votes = task.Identity(), TaskOpen, nil
		if request != "" {
			task.Request = request
		}
		list[i] = taskArgs{ID: task.ID, JSON: encodeJSON(task), Stage: task.Stage, Detail: task.Title, Timeout: task.TimeoutMS}
	}
	return list
}

type tasksArgs struct {
	ID     *string `json:"id,omitempty"`
	Offset int     `json:"offset"`
	Limit  int     `json:"limit"`
}

type tasksReply struct {
	Total int         `reply:"total"`
	Tasks []taskReply `reply:"tasks"`
}

type taskReply struct {
	Task    Task      `reply:"task"`
	Asked   time.Time `reply:"asked"`
	Expires time.Time `reply:"expires"`
}

type decideArgs struct {
	ID      string `json:"id"`
	Task    string `json:"task"`
	Votes   int    `json:"votes"`
	JSON    string `json:"json"`
	Open    bool   `json:"open"`
	Stage   string `json:"stage"`
	Detail  string `json:"detail"`
	Failure string `json:"failure,omitempty"`
}

var (
	tasksScript  = newScript[tasksArgs, tasksReply]("tasks")
	decideScript = newScript[decideArgs, done]("decide")
)

// Tasks returns all of a request's tasks. One that is open but has no AskedAt
// was overtaken: the request ended, or its change did.
func (q *Queue) Tasks(ctx context.Context, id string) ([]Task, error) {
	tasks, _, err := q.readTasks(ctx, tasksArgs{ID: &id})
	slices.SortFunc(tasks, func(a, b Task) int { return strings.Compare(a.Stage+a.ID, b.Stage+b.ID) })
	return tasks, err
}

// OpenTasks returns a page of everyone's open tasks, oldest first, and their total.
func (q *Queue) OpenTasks(ctx context.Context, offset, limit int) ([]Task, int, error) {
	return q.readTasks(ctx, tasksArgs{Offset: max(offset, 0), Limit: pageSize(limit)})
}

func (q *Queue) readTasks(ctx context.Context, args tasksArgs) ([]Task, int, error) {
	reply, err := tasksScript.run(ctx, q, args)
	if err != nil {
		return nil, 0, err
	}
	tasks := make([]Task, len(reply.Tasks))
	for i, stored := range reply.Tasks {
		tasks[i] = stored.Task
		tasks[i].AskedAt, tasks[i].ExpiresAt = stored.Asked, stored.Expires
	}
	return tasks, reply.Total, nil
}

// Decide adds a vote to a request's open task. The caller checks that the voter
// may speak for the vote's groups. One rejection decides; approval takes every group.
func (q *Queue) Decide(ctx context.Context, id, task string, vote Vote) (Task, error) {
	vote.Time = time.Now().UTC()
	for {
		decided, err := q.tryDecide(ctx, id, task, vote)
		if !errors.Is(err, ErrStale) {
			return decided, err
		}
	}
}

func (q *Queue) tryDecide(ctx context.Context, id, taskID string, vote Vote) (Task, error) {
	tasks, err := q.Tasks(ctx, id)
	if err != nil {
		return Task{}, err
	}
	i := slices.IndexFunc(tasks, func(t Task) bool { return t.ID == taskID })
	if i < 0 {
		return Task{}, refuse(ErrNotFound, "request %s has no task %q", id, taskID)
	}
	task := tasks[i]
	task.AskedAt, task.ExpiresAt = time.Time{}, time.Time{}
	args := decideArgs{ID: id, Task: task.ID, Stage: task.Stage, Votes: len(task.Votes)}
	if err := task.addVote(vote); err != nil {
		return Task{}, err
	}
	args.JSON, args.Open, args.Detail = encodeJSON(task), task.State == TaskOpen, task.describeLastVote()
	if task.State == TaskRejected && !task.Optional {
		args.Failure = encodeJSON(task.Rejection())
	}
	return task, decideScript.do(ctx, q, args)
}

// expireTask rejects the task that a timer names as REQUEST:TASK.
func (q *Queue) expireTask(ctx context.Context, subject string) error {
	id, task, _ := strings.Cut(subject, ":")
	if _, err := q.Decide(ctx, id, task, Vote{}); errors.Is(err, ErrUnavailable) {
		return err
	}
	return nil // it was decided in the meantime
}
