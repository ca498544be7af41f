package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// defaultPatience is how long an outage is put up with.
const defaultPatience = 2 * time.Minute

// Persist repeats a call for as long as a client's options say, while its error is one that
// may be repeated. A client that has never made a connection gives up at once, since its
// address is more likely wrong.
func Persist[T any](ctx context.Context, c *Client, mayRepeat func(error) bool, call func() (T, error)) (T, error) {
	repeatable := func(err error) bool { return c.reached.Load() && mayRepeat(err) }
	// Patience is counted from the first failure, which may come at the end of a long poll.
	if result, err := call(); err == nil || !repeatable(err) {
		return result, err
	}
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 200*time.Millisecond, 3*time.Second
	return backoff.Retry(ctx, func() (T, error) {
		result, err := call()
		if err != nil && !repeatable(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(cmp.Or(c.options.Patience, defaultPatience)))
}

// OpenPatiently is Open through an outage, for a call that is safe to repeat.
func (c *Client) OpenPatiently(ctx context.Context, call Call) (*http.Response, error) {
	return Persist(ctx, c, Temporary, func() (*http.Response, error) { return c.Open(ctx, call) })
}

// Fetch is Do through an outage, for a call that is safe to repeat and waits for well under a minute.
func Fetch[T any](ctx context.Context, c *Client, call Call) (T, error) {
	call.Silence = cmp.Or(call.Silence, Silence)
	return Persist(ctx, c, Temporary, func() (out T, err error) {
		err = c.Do(ctx, call, &out)
		return out, err
	})
}

// Pages follows a list's cursor, which next reads from a page, to its end or to an error, which comes last.
func Pages[T any](ctx context.Context, c *Client, path string, query url.Values, next func(T) string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for query.Del("cursor"); ; {
			page, err := Fetch[T](ctx, c, Call{Method: http.MethodGet, Path: path, Query: query})
			if !yield(page, err) || err != nil || next(page) == "" {
				return
			}
			query.Set("cursor", next(page))
		}
	}
}
