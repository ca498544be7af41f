package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/workload"
)

const (
	dialTimeout  = 15 * time.Second
	longestFrame = 1 << 20
)

// Refusal is Nomad's reason for not running a command, or for not seeing it through.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// link is one of Nomad's exec sessions. Nomad's own client is not used for it: that cannot
// share Usher's transport, tries the node's address first, and ignores a writer's errors.
type link struct {
	conn *websocket.Conn
	// ahead, if set, gives the next frame.
	ahead func(context.Context) (api.ExecStreamingOutput, error)
}

func dial(ctx context.Context, nomad backstage.Nomad, task workload.Task, args []string, terminal bool) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	command, _ := json.Marshal(args) // They are strings.
	query := url.Values{
		"task": {task.Name}, "command": {string(command)}, "tty": {strconv.FormatBool(terminal)},
		"namespace": {task.Namespace}, "region": {nomad.Region},
	}
	address := strings.TrimRight(nomad.Address, "/") + "/v1/client/allocation/" + task.Allocation + "/exec?" + query.Encode()
	conn, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: nomad.HTTP, HTTPHeader: nomad.Header})
	if unreached, ok := errors.AsType[*url.Error](err); ok {
		err = unreached.Err // The address has the command, which may hold a secret.
	}
	if err != nil {
		return nil, fmt.Errorf("open a session with Nomad: %w", err)
	}
	conn.SetReadLimit(longestFrame)
	return &link{conn: conn}, nil
}

func (l *link) close() { _ = l.conn.CloseNow() }

// send drops its error, since receive then has a better one.
func (l *link) send(ctx context.Context, frame api.ExecStreamingInput) {
	_ = wsjson.Write(ctx, l.conn, frame)
}

// sendInput ends the input if there is no data.
func (l *link) sendInput(ctx context.Context, data []byte) {
	l.send(ctx, api.ExecStreamingInput{Stdin: &api.ExecStreamingIOOperation{Data: data, Close: len(data) == 0}})
}

// readAhead begins to read the next frame, which receive will return. The channel is closed once that or an error has come.
func (l *link) readAhead() <-chan struct{} {
	var frame api.ExecStreamingOutput
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		frame, err = l.read(context.Background())
	}()
	l.ahead = func(ctx context.Context) (api.ExecStreamingOutput, error) {
		defer context.AfterFunc(ctx, l.close)()
		<-done
		return frame, err
	}
	return done
}

func (l *link) receive(ctx context.Context) (api.ExecStreamingOutput, error) {
	if ahead := l.ahead; ahead != nil {
		l.ahead = nil
		return ahead(ctx)
	}
	return l.read(ctx)
}

func (l *link) read(ctx context.Context) (frame api.ExecStreamingOutput, err error) {
	err = wsjson.Read(ctx, l.conn, &frame)
	if closed, ok := errors.AsType[websocket.CloseError](err); ok && closed.Reason != "" {
		return frame, Refusal(closed.Reason)
	}
	return frame, err
}

// awaitExit discards what is left of the output.
func (l *link) awaitExit(ctx context.Context) {
	for {
		if frame, err := l.receive(ctx); err != nil || frame.Exited {
			return
		}
	}
}
