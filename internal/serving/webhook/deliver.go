package webhook

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
)

const (
	role           = "webhooks"
	refreshEvery   = time.Second
	attemptTimeout = 10 * time.Second
	longestPause   = 30 * time.Second
)

// courier delivers to one hook. Each has a goroutine and a cursor of its own,
// so a dead receiver delays no other.
type courier struct {
	hook Hook
	stop func()
}

// Run delivers events, whenever this replica is the one that does, until ctx ends.
func (h *Hooks) Run(ctx context.Context) {
	defer h.http.CloseIdleConnections()
	h.options.Queue.Lead(ctx, role, func(ctx context.Context) {
		couriers := map[string]courier{}
		for ctx.Err() == nil {
			if err := h.runOnce(ctx, couriers); err != nil {
				h.options.Logger.Debug("webhooks could not be refreshed", "error", err)
			}
			wait.For(ctx, refreshEvery)
		}
		for _, c := range couriers {
			c.stop()
		}
	})
}

// runOnce leaves one courier running for each hook as it now stands.
func (h *Hooks) runOnce(ctx context.Context, couriers map[string]courier) error {
	all, err := h.load(ctx)
	if err != nil {
		return err
	}
	for name, c := range couriers {
		if !reflect.DeepEqual(c.hook, all[name].Hook) {
			c.stop()
			delete(couriers, name)
		}
	}
	for name, status := range all {
		if _, running := couriers[name]; running || status.Gone {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		couriers[name] = courier{status.Hook, func() { cancel(); <-done }}
		go func() {
			defer close(done)
			h.follow(ctx, &status)
		}()
	}
	return nil
}

func (h *Hooks) follow(ctx context.Context, status *Status) {
	filter := queue.Filter{Owner: status.Owner, Template: status.Template, Labels: status.Labels}
	saved := time.Now()
	for ctx.Err() == nil {
		err := h.options.Queue.Follow(ctx, filter, status.Cursor, func(event queue.Event) error {
			wanted := slices.Contains(status.Events, event.Type)
			if wanted {
				if err := h.deliver(ctx, status, event); err != nil {
					return err
				}
			}
			if status.Cursor = event.ID; wanted || time.Since(saved) > refreshEvery {
				h.save(ctx, status)
				saved = time.Now()
			}
			return nil
		})
		if status.Gone {
			h.options.Logger.Warn("a webhook's receiver answered 410 Gone, and gets nothing until the webhook is added again", "webhook", status.Name)
			return
		}
		if wait.For(ctx, longestPause) {
			h.options.Logger.Error("a webhook could not read the events", "webhook", status.Name, "error", err)
		}
	}
}

// deliver tries until the event is taken or too old. It fails only when ctx ends or the receiver is gone.
func (h *Hooks) deliver(ctx context.Context, status *Status, event queue.Event) error {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 250*time.Millisecond, longestPause
	for {
		if pause := time.Until(status.RetryAt); pause > 0 && !wait.For(ctx, pause) {
			return ctx.Err()
		}
		err := h.post(ctx, status.Hook, event)
		status.heed(err)
		switch {
		case err == nil:
			status.Delivered++
			status.LastDeliveredAt, status.Error, status.FailingSince = time.Now(), "", time.Time{}
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case status.Error == "":
			status.FailingSince = time.Now()
			h.options.Logger.Warn("a webhook is failing", "webhook", status.Name, "error", err)
		}
		status.Error = err.Error()
		if status.Gone {
			h.save(ctx, status)
			return err
		}
		if time.Since(event.Time) > h.options.GiveUpAfter {
			status.Dropped++
			h.options.Logger.Error("gave up on an event", "webhook", status.Name, "event", event.ID, "error", err)
			return nil
		}
		h.save(ctx, status)
		if !wait.For(ctx, pace.NextBackOff()) {
			return ctx.Err()
		}
	}
}

func (h *Hooks) post(ctx context.Context, hook Hook, event queue.Event) error {
	body := encode(event)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "usher")
	sign(request.Header, hook.Secret, event.ID, body, time.Now())
	response, err := h.http.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which is often a secret itself
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4096) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return &refusal{response.StatusCode, retryAt(response.Header, time.Now())}
	}
	return nil
}
