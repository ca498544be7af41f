package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/nomad/api"
)

const (
	streamPath = "/v1/event/stream?topic=Allocation&topic=Evaluation&topic=Node"
	// A frozen or leaderless Nomad keeps the stream open and says nothing.
	pingInterval = 2 * time.Second
	pingTimeout  = 10 * time.Second
	streamBuffer = 256
)

// Run keeps the view up to date until ctx ends.
func (c *Client) Run(ctx context.Context) {
	defer c.http.CloseIdleConnections()
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, time.Second
	for away := false; ctx.Err() == nil; {
		err := c.runOnce(ctx, func() {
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
		sleep(ctx, pauses.NextBackOff())
	}
}

// runOnce subscribes, lists, and applies events until it is time to do so
// again. Subscribing first leaves no gap; subscribing anew each time replaces
// a stream that died in silence.
func (c *Client) runOnce(ctx context.Context, synced func()) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	background.Go(func() { fail(c.keepPinging(ctx)) })
	stream, err := c.subscribe(ctx, fail)
	if err != nil {
		return err
	}
	batches := make(chan batch, streamBuffer)
	background.Go(func() { fail(readBatches(ctx, stream, batches)) })

	listed, err := c.listAll(ctx)
	if err != nil {
		return err
	}
	c.view.change(func() { c.view.replace(listed) })
	synced()
	return c.follow(ctx, batches, newCursor(listed))
}

func (c *Client) follow(ctx context.Context, batches <-chan batch, at *cursor) error {
	resync := time.After(c.resync)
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
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Client) subscribe(ctx context.Context, fail context.CancelCauseFunc) (io.ReadCloser, error) {
	impatience := time.AfterFunc(callTimeout, func() { fail(errors.New("the event stream did not open")) })
	defer impatience.Stop()
	stream, err := c.nomad.Raw().Response(streamPath, c.query(ctx, api.AllNamespacesNamespace))
	if permissionDenied(err) {
		// From Nomad 1.9.6, "*" takes the right to read every namespace.
		c.narrowed.Do(func() {
			c.log.Warn("Nomad sends events of one namespace only, so jobs in others are noticed late; "+
				`to use several, give the token read-job on namespace "*"`, "namespace", c.namespace)
		})
		stream, err = c.nomad.Raw().Response(streamPath, c.query(ctx, ""))
	}
	if permissionDenied(err) {
		return nil, fmt.Errorf("open the event stream, for which the token needs read-job and node:read: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("open the event stream: %w", err)
	}
	return stream, nil
}

func readBatches(ctx context.Context, stream io.ReadCloser, batches chan<- batch) error {
	defer func() { _ = stream.Close() }()
	decoder := json.NewDecoder(stream)
	for {
		var b batch
		if err := decoder.Decode(&b); err != nil {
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
	for sleep(ctx, pingInterval) {
		pingCtx, cancel := context.WithTimeout(ctx, pingTimeout)
		err := c.Ping(pingCtx)
		cancel()
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
