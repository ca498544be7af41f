package backstage

import "context"

// EventLabels is the type of the event for an edit of a request's labels.
const EventLabels = "labels"

// Relabel gives a live request of a *queue.Queue other labels, and returns the queue.Request. It
// fails with queue.ErrStale unless the request still has those that it was read with.
var Relabel func(ctx context.Context, queue any, edit LabelEdit) (any, error)

// LabelEdit is a request's labels before and after.
type LabelEdit struct {
	ID      string
	Was, To map[string]string
	// Detail is for the event.
	Detail string
	// Unshares has the requests that depend on it find out whether they still may.
	Unshares bool
}

// OccasionOf tells the tasks that a *queue.Request asks from those that a change has made void.
// It is empty until there has been such a change.
var OccasionOf func(request any) string

// CheckVote says why a queue.Task would refuse a queue.Vote.
var CheckVote func(task, vote any) error

// SetAskedFor has a *queue.Submission keep the tag or revision by which it names its template.
var SetAskedFor func(submission any, version string)

// AskedForOf returns that of a *queue.Request, or "". A change to another revision makes it that revision.
var AskedForOf func(request any) string
