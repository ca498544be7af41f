package inside

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"
)

// ErrCutOff means that the connection broke once the call may have arrived, so the command may or may not have done its work.
var ErrCutOff = errors.New("the connection to Usher broke before the command had ended")

// Target is a task of a request. Its methods fail with an [*Error] if Usher refuses, with
// [ErrCutOff], or with a [*url.Error] if Usher was not reached and so nothing has run.
type Target struct {
	HTTP *http.Client
	// URL is the request's: http://127.0.0.1:4700/job/ID.
	URL    string
	Header http.Header
	// Owner says whose name is in the URL. Stage and Task are needed if there are several.
	Owner, Stage, Task string
	// Silence, unless it is zero, is how long a replica may send nothing before it is taken for dead.
	Silence time.Duration
}

// Command is a program to run, and its streams. Any of those may be nil.
type Command struct {
	Args []string
	// Stdin may have one read under way when the command has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the command one. All its output then goes to Stdout.
	Terminal *Terminal
}

// Terminal describes the caller's terminal.
type Terminal struct {
	// Name is the value of TERM.
	Name    string
	Size    Size
	Resized <-chan Size
}

// Exec runs a command and returns its exit code. If the context ends first, the command is told to stop.
func (t Target) Exec(ctx context.Context, command Command) (int, error) {
	query := url.Values{"command": command.Args, "stdin": {strconv.FormatBool(command.Stdin != nil)}}
	if terminal := command.Terminal; terminal != nil {
		query.Set("terminal", cmp.Or(terminal.Name, "xterm"))
		query.Set("rows", fmt.Sprint(terminal.Size.Rows))
		query.Set("columns", fmt.Sprint(terminal.Size.Columns))
	}
	return t.run(ctx, "/exec", query, command)
}

func (t Target) run(ctx context.Context, route string, query url.Values, command Command) (int, error) {
	conn, err := t.dial(ctx, route, query)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.CloseNow() }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if command.Stdin != nil {
		go func() {
			if err := sendInput(ctx, conn, command.Stdin); err != nil {
				cancel(err)
			}
		}()
	}
	if command.Terminal != nil {
		go sendSizes(ctx, conn, command.Terminal.Resized)
	}
	code, err := t.receive(ctx, conn, command)
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return code, err
}

// sendInput returns only an error of the input's. If the connection fails, the receiver finds out why.
func sendInput(ctx context.Context, conn *websocket.Conn, input io.Reader) error {
	message := make([]byte, 1+MaxData)
	message[0] = Stdin
	for {
		n, err := input.Read(message[1:])
		if n > 0 && conn.Write(ctx, websocket.MessageBinary, message[:1+n]) != nil {
			return nil
		}
		if errors.Is(err, io.EOF) {
			_ = conn.Write(ctx, websocket.MessageBinary, message[:1])
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func sendSizes(ctx context.Context, conn *websocket.Conn, sizes <-chan Size) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			encoded, _ := json.Marshal(size) // It is two numbers.
			if !open || conn.Write(ctx, websocket.MessageBinary, append([]byte{Resize}, encoded...)) != nil {
				return
			}
		}
	}
}

// patiently bounds one wait for the replica. One that is frozen or cut off closes no connection.
func (t Target) patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	if t.Silence == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, t.Silence, fmt.Errorf("it sent nothing for %s", t.Silence))
}

func cutOff(why error) error { return fmt.Errorf("%w (%s)", ErrCutOff, why.Error()) }

func (t Target) read(ctx context.Context, conn *websocket.Conn) ([]byte, error) {
	ctx, cancel := t.patiently(ctx)
	defer cancel()
	_, message, err := conn.Read(ctx)
	if err != nil {
		return nil, cutOff(cmp.Or(context.Cause(ctx), err))
	}
	return message, nil
}

func (t Target) receive(ctx context.Context, conn *websocket.Conn, command Command) (int, error) {
	outputs := map[byte]io.Writer{Stdout: command.Stdout, Stderr: command.Stderr}
	for {
		message, err := t.read(ctx, conn)
		switch {
		case err != nil:
			return 0, err
		case len(message) == 0:
		case message[0] == End:
			var ending Ending
			if err := json.Unmarshal(message[1:], &ending); err != nil {
				return 0, fmt.Errorf("read how the command ended: %w", err)
			}
			if ending.Error != nil {
				return 0, ending.Error
			}
			return ending.ExitCode, nil
		case outputs[message[0]] != nil:
			if _, err := outputs[message[0]].Write(message[1:]); err != nil {
				return 0, err
			}
		}
	}
}
