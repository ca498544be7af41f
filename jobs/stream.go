package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	streamPath = "/v1/event/stream?topic=Allocation&topic=Evaluation&topic=Node"
	// A frozen or leaderless Nomad keeps the stream open and says nothing.
	pingInterval = 2 * time.Second
	pingTimeout  = 10 * time.Second
	streamBuffer = 256
	// By default, a cluster that is slow to list is listed less often, so that this takes a small part of the time.
	defaultRestFactor, longestRest = 100, 10 * time.Minute
)

// Run keeps the view up to date until ctx ends.
func (c *Client) Run(ctx context.Context) {
	defer c.http.CloseIdleConnections()
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, time.Second
	var at *cursor
	for away := false; ctx.Err() == nil; {
		var err error
		at, err = c.runOnce(ctx, at, func() {
			if away {
				c.log.Info("Nomad is back")
			}
			away = false
			pauses.Reset()
		})
		if err == nil {
			continue
		}
		c.view.change(func() { c.view.stale = fmt.Errorf("no contact with Nomad: %w", err) })
		if !away && ctx.Err() == nil {
			c.log.Warn("Nomad is away", "error", err)
		}
		away = true
		wait.For(ctx, pauses.NextBackOff())
	}
}

// runOnce subscribes, lists, and applies events until it is time to do so
// again. Subscribing first leaves no gap; subscribing anew each time replaces
// a stream that died in silence. It takes the cursor that the last call returned.
func (c *Client) runOnce(ctx context.Context, before *cursor, synced func()) (*cursor, error) {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	background.Go(func() { fail(c.keepPinging(ctx)) })
	stream, namespace, err := c.subscribe(ctx, fail)
	if err != nil {
		return nil, err
	}
	batches, listings := make(chan batch, streamBuffer), make(chan *listing, 1)
	background.Go(func() { fail(readBatches(ctx, stream, batches)) })
	began := time.Now()
	background.Go(func() {
		if listed, err := c.listAll(ctx); err != nil {
			fail(err)
		} else {
			listed.namespace = namespace
			listings <- listed
		}
	})
	at, err := c.awaitListing(ctx, listings, batches, before)
	if err != nil {
		return nil, err
	}
	synced()
	if err := c.follow(ctx, batches, at, max(c.resync, min(time.Duration(c.restFactor)*time.Since(began), longestRest))); err != nil {
		return nil, err
	}
	return at, nil
}

// awaitListing keeps a view that is trusted up to date meanwhile. The listing may be
// older than those events, so they are applied again on top of it, in the same change.
func (c *Client) awaitListing(ctx context.Context, listings <-chan *listing, batches <-chan batch, before *cursor) (*cursor, error) {
	var heard []batch
	for {
		select {
		case b := <-batches:
			if heard = append(heard, b); before != nil {
				c.view.change(func() { before.applyEvents(c.view, b) })
			}
		case listed := <-listings:
			at := newCursor(listed)
			c.view.change(func() {
				c.view.replace(listed)
				for _, b := range heard {
					at.apply(c.view, b)
				}
			})
			return at, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Client) follow(ctx context.Context, batches <-chan batch, at *cursor, until time.Duration) error {
	resync := time.After(until)
	exits := time.NewTicker(exitInterval)
	defer exits.Stop()
	for {
		select {
		case b := <-batches:
			c.view.change(func() { at.apply(c.view, b) })
		case <-exits.C:
			if err := c.findExits(ctx, at); err != nil {
				return err
			}
		case <-resync:
			for range len(batches) { // The next stream may not reach back as far as these.
				c.view.change(func() { at.apply(c.view, <-batches) })
			}
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// subscribe also returns the stream's namespace, if it has only one.
func (c *Client) subscribe(ctx context.Context, fail context.CancelCauseFunc) (stream io.ReadCloser, namespace string, err error) {
	impatience := time.AfterFunc(callTimeout, func() { fail(errors.New("the event stream did not open")) })
	defer impatience.Stop()
	stream, err = c.nomad.Raw().Response(streamPath, c.query(ctx, api.AllNamespacesNamespace))
	if permissionDenied(err) {
		// From Nomad 1.9.6, "*" takes the right to read every namespace.
		c.narrowed.Do(func() {
			c.log.Warn("Nomad sends events of one namespace only, so jobs in others are noticed late; "+
				`to use several, give the token read-job on namespace "*"`, "namespace", c.namespace)
		})
		namespace = c.namespace
		stream, err = c.nomad.Raw().Response(streamPath, c.query(ctx, namespace))
	}
	if permissionDenied(err) {
		return nil, "", fmt.Errorf("open the event stream, for which the token needs read-job and node:read: %w", err)
	}
	if err != nil {
		return nil, "", fmt.Errorf("open the event stream: %w", err)
	}
	return stream, namespace, nil
}

func readBatches(ctx context.Context, stream io.ReadCloser, batches chan<- batch) error {
	defer func() { _ = stream.Close() }()
	decoder := json.NewDecoder(stream)
	for {
		var b batch
		err := decoder.Decode(&b)
		if _, isText := errors.AsType[*json.SyntaxError](err); isText { // Nomad gives its reason in plain words.
			words, _ := io.ReadAll(decoder.Buffered())
			return fmt.Errorf("Nomad ended the event stream with %.200q; if that is frequent, raise its event_buffer_size", bytes.TrimSpace(words))
		}
		if err != nil {
			return fmt.Errorf("read the event stream: %w", err)
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *Client) keepPinging(ctx context.Context) error {
	for wait.For(ctx, pingInterval) {
		pingCtx, cancel := context.WithTimeout(ctx, pingTimeout)
		err := c.Ping(pingCtx)
		cancel()
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
