package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/base/wait"
)

const (
	// An application is asked more often as the end of its idle time comes near.
	soonestAsk = time.Second
	latestAsk  = time.Minute
	askTimeout = 5 * time.Second
	// longestAnswer bounds both the headers and the body of what it says.
	longestAnswer = 256 << 10
	defaultField  = "last_activity"
	// firstMillis is the least number that is read as milliseconds since 1970, and not as seconds.
	firstMillis = 1e11
)

// asker has no proxy, and as a transport it follows no redirect, so it reaches only a route's own targets.
var asker = &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: longestAnswer}

// askWhileNeeded starts or stops the asking, to agree with the record. The caller holds the route's lock.
func (r *route) askWhileNeeded() {
	needed := r.record.Activity.Ask != "" && !r.record.Asleep
	switch {
	case needed && r.stopAsking == nil:
		var ctx context.Context
		ctx, r.stopAsking = context.WithCancel(r.life)
		r.unanswered.Store(true)
		go r.keepAsking(ctx)
	case !needed && r.stopAsking != nil:
		r.stopAsking()
		r.stopAsking = nil
		r.unanswered.Store(false)
	}
}

// keepAsking takes it as use when the application's time moves on, so the two clocks need
// not agree. Only the first answer, which has nothing to follow, is held against this one.
func (r *route) keepAsking(ctx context.Context) {
	var last time.Time
	var warned bool
	for pause := soonestAsk; wait.For(ctx, pause); {
		request, err := r.gateway.options.Requests.Of(ctx, r.environment)
		if err != nil || request == nil || request.IdleAt.IsZero() {
			pause = min(2*pause, latestAsk)
			continue
		}
		pause = pauseBeforeAsking(time.Until(request.IdleAt))
		used, err := r.ask(ctx)
		if ctx.Err() != nil {
			return
		}
		r.unanswered.Store(err != nil)
		if err != nil && !warned {
			r.gateway.options.Logger.Warn("an application does not say when it was last used, so its traffic counts",
				"request", request.ID, "error", err)
		}
		if warned = err != nil; warned {
			r.gateway.busy.add(r) // its open connections count now
			continue
		}
		if used.After(cmp.Or(last, time.Now().Add(-latestAsk))) {
			r.markUsed()
		}
		last = used
	}
}

// pauseBeforeAsking takes the idle time that is left. That can be overdue, in an outage.
func pauseBeforeAsking(left time.Duration) time.Duration {
	return min(max(left.Abs()/3, soonestAsk), latestAsk)
}

// ask returns the latest time that any instance gives.
func (r *route) ask(ctx context.Context) (latest time.Time, _ error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	stored := r.watch().record
	if len(stored.Targets) == 0 {
		return latest, errUnreachable
	}
	for _, target := range stored.Targets {
		used, err := stored.Activity.askInstance(ctx, target, r.gateway.front.host(r.name))
		if err != nil {
			return latest, err
		}
		latest = duration.Later(latest, used)
	}
	return latest, nil
}

func (a activity) askInstance(ctx context.Context, target, host string) (used time.Time, _ error) {
	path, _, _ := strings.Cut(a.Ask, "?") // the query may hold a token, and errors are logged
	question, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+target+a.Ask, nil)
	if err != nil {
		return used, fmt.Errorf("%s, with its query, is not a well-formed path", path)
	}
	question.Header.Set("Accept", "application/json")
	for name, value := range a.Headers {
		question.Header.Set(name, value)
	}
	question.Host = cmp.Or(question.Header.Get("Host"), host)
	answer, err := asker.RoundTrip(question)
	if err != nil {
		return used, fmt.Errorf("ask %s: %w", path, err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return used, fmt.Errorf("%s answers with the status %d", path, answer.StatusCode)
	}
	var document any
	if err := json.NewDecoder(io.LimitReader(answer.Body, longestAnswer)).Decode(&document); err != nil {
		return used, fmt.Errorf("%s does not answer with JSON of up to %d KB: %w", path, longestAnswer>>10, err)
	}
	field := cmp.Or(a.Field, defaultField)
	used, found := timeIn(document, field)
	if !found {
		return used, fmt.Errorf("the answer of %s has no time in %q", path, field)
	}
	return used, nil
}

// timeIn follows a field's dots into objects. Of a list it takes the latest, and an empty one was never used.
func timeIn(value any, field string) (_ time.Time, found bool) {
	switch value := value.(type) {
	case map[string]any:
		first, rest, _ := strings.Cut(field, ".")
		return timeIn(value[first], rest)
	case []any:
		latest, found := time.Time{}, len(value) == 0
		for _, item := range value {
			if used, has := timeIn(item, field); has {
				latest, found = duration.Later(latest, used), true
			}
		}
		return latest, found
	case string:
		used, err := time.Parse(time.RFC3339, value)
		return used, err == nil && field == ""
	case float64:
		if value < firstMillis {
			value *= 1000
		}
		return time.UnixMilli(int64(value)), field == ""
	}
	return time.Time{}, false
}
