package client

import (
	"errors"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/client/inside"
)

// Inside calls use with a request's tasks as its target, and words its error as that of any other call.
func (c *Client) Inside(request string, use func(inside.Target) error) error {
	if c.setup != nil {
		return c.setup
	}
	target := inside.Target{HTTP: c.http, URL: c.options.Addr + Path("job", request), Header: http.Header{}}
	if c.options.Token != "" {
		target.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	err := use(target)
	if refusal, ok := errors.AsType[*inside.Error](err); ok {
		return &Problem{Status: refusal.Status, Detail: refusal.Detail}
	}
	if unreached, ok := errors.AsType[*url.Error](err); ok {
		return &unreachable{c.options.Addr, unreached.Err}
	}
	return err
}
