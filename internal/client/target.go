package client

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/client/inside"
)

// Inside calls use with a request's tasks as its target, and words its error as that of any other call.
// The error is [Temporary] only if nothing has run.
func (c *Client) Inside(request string, use func(inside.Target) error) error {
	if c.setup != nil {
		return c.setup
	}
	_, err := onAnyReplica(c, func(addr string) (any, error) {
		target := inside.Target{HTTP: c.http, URL: addr + Path("job", request), Header: http.Header{}, Silence: Silence}
		if c.options.Token != "" {
			target.Header.Set("Authorization", "Bearer "+c.options.Token)
		}
		err := use(target)
		if errors.Is(err, inside.ErrCutOff) {
			c.leave(addr)
		}
		if refusal, ok := errors.AsType[*inside.Error](err); ok {
			return nil, &Problem{Status: refusal.Status, Detail: refusal.Detail, RetryAfter: retryAfter(refusal.Header), begun: refusal.Header == nil}
		}
		if unreached, ok := errors.AsType[*url.Error](err); ok {
			return nil, &Unreachable{addr, unreached.Err}
		}
		return nil, err
	})
	return err
}
