package client

import (
	"context"
	"iter"
	"net/url"
	"strconv"

	transport "github.com/usherq/usher/internal/client"
)

// LogOptions picks lines. The zero value is all that has been written so far.
type LogOptions struct {
	Stage, Task string
	// Stream is stdout or stderr.
	Stream string
	// Tail begins with this many of each stream's last lines.
	Tail int
	// Follow goes on until every task has exited, or the replica shuts down.
	Follow bool
}

// LogLine is a line that a task has written, with sensitive values masked.
type LogLine struct {
	Stage  string `json:"stage"`
	Task   string `json:"task"`
	Stream string `json:"stream"`
	Text   string `json:"text"`
	// Change is set on a line of the run that failed the change with this ID.
	Change string `json:"change,omitempty"`
}

// Logs yields what a request's tasks have written. An error comes last. A log cannot
// be resumed, so one whose connection breaks ends with [ErrUnavailable].
func (c *Client) Logs(ctx context.Context, id string, options LogOptions) iter.Seq2[LogLine, error] {
	return stream[LogLine](ctx, c, transport.Path("job", id, "logs"), url.Values{
		"format": {"events"}, "stage": {options.Stage}, "task": {options.Task}, "stream": {options.Stream},
		"tail": {strconv.Itoa(options.Tail)}, "follow": {strconv.FormatBool(options.Follow)},
	}, false)
}
