package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// followTime is the longest that a waiting page's call is held. A place and an estimate change without news.
const followTime = 2 * time.Second

// glimpse is a route's request as it was lately, so that a crowd of waiting pages costs what one does.
type glimpse struct {
	mu      sync.Mutex
	request queue.Request
	at      time.Time
}

func (r *route) lookAtRequest(ctx context.Context) queue.Request {
	r.glimpse.mu.Lock()
	defer r.glimpse.mu.Unlock()
	if time.Since(r.glimpse.at) > restTime {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		r.glimpse.request = queue.Request{}
		if request, _ := r.gateway.requestOf(ctx, r); request != nil { // without it, the page says less
			r.glimpse.request = *request
		}
		r.glimpse.at = time.Now()
	}
	return r.glimpse.request
}

// followWake answers a waiting page: with itself as it is now, or with 204 once the route is awake.
func (g *Gateway) followWake(ctx context.Context, c *client, r *route, request *request) {
	if now := r.watch(); now.Asleep && !now.pause(c.stays, followTime) {
		return
	}
	if now := r.watch(); now.closed || !now.Asleep {
		_ = c.write([]byte("HTTP/1.1 204 No Content\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n")) // the client may have left
		return
	}
	show(c, request, http.StatusOK, g.wakeForPerson(ctx, r))
}

// wakeForPerson wakes a route's request, and returns the page that says how that stands.
func (g *Gateway) wakeForPerson(ctx context.Context, r *route) page {
	w, _ := r.wake()
	select {
	case <-w.asked:
	case <-time.After(checkTimeout):
	}
	refusal := r.refusalOf(w)
	p := page{Title: "Waking up", Text: "This page turns into the application when that is ready.", Follow: ownPath(r.name) + "wake"}
	why, _ := errors.AsType[*notAwake](refusal)
	switch {
	case why == errListFull:
		p.Title, p.Text = "The waiting list is full", why.text+" This page keeps trying."
		return p
	case why != nil:
		return page{Title: "It could not be woken", Text: why.text, Retry: true, Link: g.consolePage(r.name), LinkText: "If it is yours, see why"}
	case refusal != nil:
		p.Title, p.Text = "This environment is being released", "It will not wake again."
		return p
	}
	switch request := r.lookAtRequest(ctx); request.State {
	case queue.Waiting:
		p.Title, p.Position = "Waking up: your place in line", request.Position
		if request.ETA == nil {
			p.Text = "There is no estimate yet. " + p.Text
		} else {
			p.Text = "About " + roughly(*request.ETA) + " to go. " + p.Text
		}
	case queue.Starting, queue.Pending:
		p.Title, p.Progress = "Waking up: it is starting", new(wire.Progress(request.Stages))
	}
	return p
}
