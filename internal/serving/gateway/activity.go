package gateway

import (
	"context"
	"slices"
	"strings"
)

// What a route counts as use.
const (
	countTraffic = "traffic"
	countCalls   = "calls"
	countNone    = "none"
)

// activity is a route's block of that name. The zero value counts all traffic.
type activity struct {
	Count string `json:"count,omitempty"`
	// Ignore has paths, each perhaps after a method and before a *.
	Ignore []string `json:"ignore,omitempty"`
	// Mark is added to the query of a call that is ignored, for the application to ignore it too.
	Mark string `json:"mark,omitempty"`

	// Ask is the path at which the application has, in Field, the time of its last use.
	Ask     string            `json:"ask,omitempty"`
	Field   string            `json:"field,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

func (a activity) counts() string {
	switch {
	case a.Count != "":
		return a.Count
	case a.Ask != "":
		return countNone
	}
	return countTraffic
}

func (a activity) ignores(request *request) bool {
	return slices.ContainsFunc(a.Ignore, func(rule string) bool {
		if method, rest, found := strings.Cut(rule, " "); found {
			if rule = rest; method != request.method {
				return false
			}
		}
		path, _, _ := strings.Cut(request.target(), "?")
		if prefix, open := strings.CutSuffix(rule, "*"); open {
			return strings.HasPrefix(path, prefix)
		}
		return path == rule
	})
}

// isCall reports whether a request is a sign of someone: a page reopens its
// websockets by itself, so those are only where their traffic counts.
func (a activity) isCall(request *request) bool {
	return !a.ignores(request) && (a.counts() == countTraffic || !request.opensWebsocket())
}

// countsTraffic is also true while an application that is to be asked gives no
// answer, so that a wrong path or token ends nobody's work.
func (r *route) countsTraffic() bool { return r.trafficCounts.Load() || r.unanswered.Load() }

func (r *route) markUsed() {
	if !r.used.Load() && !r.used.Swap(true) {
		r.gateway.busy.add(r)
	}
}

// takeActivity reports whether a call is in flight, or there has been use since it was last asked.
func (r *route) takeActivity() bool {
	if r.used.Swap(false) {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.connections {
		if c.counts() && c.inFlight() {
			return true
		}
	}
	return false
}

// reportActivity tells of each environment that is in use. A route is looked at until it is found quiet.
func (g *Gateway) reportActivity(ctx context.Context) (failed error) {
	active := map[string]*route{}
	for r := range g.busy.take() {
		if r.takeActivity() && g.options.Activity != nil {
			active[r.environment] = r
			g.busy.add(r)
		}
	}
	for environment, r := range active {
		if failed == nil {
			failed = g.options.Activity(ctx, environment)
		}
		if failed != nil {
			r.markUsed()
		}
	}
	return failed
}
