package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usherq/usher/queue"
)

const (
	// wakeTime is how long a call is held for a route that is asleep.
	wakeTime = 5 * time.Minute
	// restTime is how long the outcome of a wake stands for the calls that come after it.
	restTime = time.Second
	// After a wake has failed, calls make no other for a while, which doubles.
	firstBackoff   = 15 * time.Second
	longestBackoff = 10 * time.Minute
)

// notAwake is why a call to a route that is asleep is not served, in words for anyone who has its address.
type notAwake struct {
	text string
	// retryAt is set if a wake has failed.
	retryAt time.Time
}

func (n *notAwake) Error() string { return n.text }

var (
	errListFull    = &notAwake{text: "This environment is asleep, and the waiting list has no place for it just now."}
	errStillWaking = &notAwake{text: "This environment is waking, and is not up yet. Try again shortly."}
	errNotACall    = &notAwake{text: "This environment is asleep, and this kind of call does not wake it. Open or reload one of its pages."}
)

// waking is one wake of a route's request, which all the calls at this replica share.
type waking struct {
	// asked is closed once the request is on the list, or the wake is over.
	asked chan struct{}

	// The route's lock guards the rest. refusal is nil unless calls are to be turned away.
	ended   time.Time
	refusal error
	// retryAt and backoff are handed from one wake to the next.
	retryAt time.Time
	backoff time.Duration
}

// wake joins the wake in hand, or begins one. The error is its refusal, if it has ended in one.
func (r *route) wake() (*waking, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.waking; last == nil || !last.ended.IsZero() && time.Since(last.ended) > restTime {
		r.waking = &waking{asked: make(chan struct{})}
		if last != nil {
			r.waking.retryAt, r.waking.backoff = last.retryAt, last.backoff
		}
		go r.runWake(r.waking)
	}
	return r.waking, r.waking.refusal
}

func (r *route) refusalOf(w *waking) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return w.refusal
}

func (r *route) runWake(w *waking) {
	ctx, cancel := context.WithTimeout(r.life, wakeTime)
	defer cancel()
	request, err := r.askToWake(ctx, w.retryAt)
	tried := err == nil
	if tried {
		close(w.asked)
		*request, err = r.gateway.options.Requests.Await(ctx, request.ID, func(now queue.Request) bool {
			return now.State == queue.Asleep || now.State == queue.Claimed || now.Ending()
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case errors.Is(err, errBackingOff):
		w.refusal = wakeFailed(w.retryAt)
	case errors.Is(err, queue.ErrLimit):
		w.refusal = errListFull
	case errors.Is(err, queue.ErrNotFound), errors.Is(err, queue.ErrEnded), err == nil && request.Ending():
		w.refusal = errClosed
	case err != nil:
		r.gateway.report(ctx, err) // the calls are held on, and one of them asks again
	case request.State == queue.Asleep && request.Failure != nil:
		w.backoff = min(max(2*w.backoff, firstBackoff), longestBackoff)
		w.retryAt = time.Now().Add(w.backoff)
		w.refusal = wakeFailed(w.retryAt)
	default:
		w.retryAt, w.backoff = time.Time{}, 0
	}
	if w.ended = time.Now(); !tried {
		close(w.asked)
	}
	r.signal()
}

var errBackingOff = errors.New("the last wake has failed")

// askToWake does not hold a failure against a request that someone has since woken or mended.
func (r *route) askToWake(ctx context.Context, retryAt time.Time) (*queue.Request, error) {
	requests := r.gateway.options.Requests
	request, err := requests.Of(ctx, r.environment)
	switch {
	case err != nil:
		return nil, fmt.Errorf("wake an environment: %w", err)
	case request == nil:
		return nil, queue.ErrNotFound
	case request.State == queue.Asleep && request.Failure != nil && time.Now().Before(retryAt):
		return nil, errBackingOff
	}
	return request, requests.Wake(ctx, request.ID, "woken by a call")
}

// wakeFailed leaves the cause to the console, since it may quote the owner's job.
func wakeFailed(retryAt time.Time) *notAwake {
	return &notAwake{retryAt: retryAt, text: "This environment failed to wake, and is asleep again with nothing lost. " +
		"A call can wake it again in " + roughly(time.Until(retryAt)) + "."}
}

func roughly(d time.Duration) string {
	if d < 2*time.Minute {
		return fmt.Sprintf("%d seconds", max(int(d.Seconds())+1, 2))
	}
	return fmt.Sprintf("%d minutes", int(d.Round(time.Minute).Minutes()))
}
