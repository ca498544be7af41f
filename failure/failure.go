// Package failure turns evidence into a verdict: what went wrong, and whether
// the request fails, pauses or starts over. It does no I/O and reads no clock.
package failure

import "fmt"

// Class says what Usher does about a failure.
type Class string

// The classes of failure. They apply until a request is claimed; after that,
// Usher repairs the environment instead.
const (
	// Permanent cleans up and fails the request.
	Permanent Class = "permanent"
	// Pending pauses the request, at no cost to its budget, until a deadline.
	Pending Class = "pending"
	// Restart cleans up and puts the request at the front of the waiting list.
	Restart Class = "restart"
	// Requeue cleans up and puts the request at the back of the waiting list.
	Requeue Class = "requeue"
)

// Valid reports whether c is one of the four classes.
func (c Class) Valid() bool {
	return c == Permanent || c == Pending || c == Restart || c == Requeue
}

// Failure is one thing that went wrong, with its evidence.
type Failure struct {
	Class Class `json:"class"`
	// Reason is a short, stable name that on_failure rules and metrics go by.
	Reason string `json:"reason"`
	Stage  string `json:"stage,omitempty"`
	// Detail says what happened in plain words.
	Detail string `json:"detail"`
	// Logs holds the last lines that the failing task wrote.
	Logs []string `json:"logs,omitempty"`
}

// New returns a failure with the reason's usual class.
func New(reason, format string, args ...any) *Failure {
	return &Failure{Class: classOf(reason), Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// Error gives the detail, after the stage if there is one.
func (f *Failure) Error() string {
	if f.Stage == "" {
		return f.Detail
	}
	return fmt.Sprintf("stage %q: %s", f.Stage, f.Detail)
}
