// Package inside runs commands in a request's tasks, and copies files to and from them,
// through Usher's API. It has the client's side, and the messages that the server shares.
package inside

import "net/http"

// A session is a websocket. Each message is binary, and its first byte is one of these.
const (
	// Stdin comes from the client. With no data, it ends the input.
	Stdin byte = iota
	Stdout
	Stderr
	// End is the server's last message, and has an Ending as JSON.
	End
	// Resize comes from the client, and has a Size as JSON.
	Resize
	// Heartbeat keeps proxies from closing a quiet session.
	Heartbeat
)

// MaxData is the most bytes that a message may have after its first.
const MaxData = 32 << 10

// noSuchPath is the exit code of a copy out of a path that does not exist.
const noSuchPath = 66

// Size is that of a terminal, in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Ending has the command's exit code, or else why there is none.
type Ending struct {
	ExitCode int    `json:"exit_code"`
	Error    *Error `json:"error,omitempty"`
}

// Error is Usher's reason for refusing or ending a session.
type Error struct {
	// Status is an HTTP status, also once the session has begun.
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Header is that of a refusal, after which nothing has run. It is nil if the session had begun.
	Header http.Header `json:"-"`
}

func (e *Error) Error() string { return e.Detail }
