package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// attempt is a call to one replica, and then the body of its answer. It notices a
// replica that is frozen or cut off, which closes no connection.
type attempt struct {
	client  *Client
	addr    string
	silence time.Duration
	// caller is the caller's context, and ctx that of the HTTP request.
	caller, ctx context.Context
	cancel      context.CancelCauseFunc
	body        io.ReadCloser
}

func (c *Client) newAttempt(ctx context.Context, addr string, silence time.Duration) *attempt {
	a := &attempt{client: c, addr: addr, silence: silence, caller: ctx}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	return a
}

func (a *attempt) send(request *http.Request) (*http.Response, error) {
	defer a.timeSilence()()
	response, err := a.client.http.Do(request)
	if err != nil {
		defer a.cancel(nil)
		return nil, a.explain(errors.Unwrap(err))
	}
	a.body, response.Body = response.Body, a
	return response, nil
}

// timeSilence runs only while the replica is waited for, so a slow reader is not taken for a dead replica.
func (a *attempt) timeSilence() (stop func() bool) {
	if a.silence == 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(a.silence, func() { a.cancel(fmt.Errorf("it sent nothing for %s", a.silence)) }).Stop
}

func (a *attempt) explain(err error) error {
	if a.caller.Err() != nil {
		return context.Cause(a.caller)
	}
	if a.ctx.Err() != nil {
		err = context.Cause(a.ctx)
	}
	return &Unreachable{a.addr, err}
}

func (a *attempt) Read(p []byte) (int, error) {
	defer a.timeSilence()()
	n, err := a.body.Read(p)
	if err == nil || err == io.EOF { //nolint:errorlint // A reader ends with io.EOF itself.
		return n, err
	}
	if err = a.explain(err); Temporary(err) {
		a.client.leave(a.addr)
	}
	return n, err
}

func (a *attempt) Close() error {
	defer a.cancel(nil)
	return a.body.Close()
}
