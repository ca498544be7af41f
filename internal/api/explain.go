package api

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/registry"
)

const (
	internalError = "Usher could not do this because of an error of its own; its log has the cause"
	// statusCallerLeft is nginx's status for a call that its client gave up.
	statusCallerLeft = 499
	outageRetry      = 2 * time.Second
)

// statuses gives the answer to each error of another package whose own text is
// fit for the caller.
var statuses = []struct {
	err    error
	status int
}{
	{registry.ErrQuota, http.StatusConflict},
}

// explain returns the problem for err, and logs what the caller is not told.
func (s *Server) explain(route string, err error) *Problem {
	p := problemFor(err)
	if p.Status >= http.StatusInternalServerError && !errors.Is(err, p) {
		s.logSometimes.Do(func() { s.Logger.Warn("call failed", "route", route, "status", p.Status, "error", err) })
	}
	return p
}

// problemFor is the one place where an error becomes an answer.
func problemFor(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	if p := refusalProblem(err); p != nil {
		return p
	}
	for _, known := range statuses {
		if errors.Is(err, known.err) {
			return problem(known.status, "%v", err)
		}
	}
	if refusal, ok := errors.AsType[*registry.InvalidError](err); ok {
		return invalid(refusal.Field, "%v", refusal)
	}
	if refusal, ok := errors.AsType[*failure.Failure](err); ok {
		return problem(http.StatusUnprocessableEntity, "%v", refusal)
	}
	return outage(err)
}

// outage words an error that is no fault of the caller's. It names no address.
func outage(err error) *Problem {
	_, overHTTP := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return problem(statusCallerLeft, "the call was cancelled")
	case overHTTP:
		return unavailable("Nomad, Consul or a module cannot be reached; /readyz says more. Try again shortly")
	case redis.IsOOMError(err):
		return unavailable("Redis is out of memory; try again later, or ask the operator to raise its maxmemory")
	case redisAway(err):
		return unavailable("Redis is not available; try again shortly")
	}
	return problem(http.StatusInternalServerError, internalError)
}

func unavailable(detail string) *Problem {
	return problem(http.StatusServiceUnavailable, "%s", detail).retryAfter(outageRetry)
}

// redisAway reports whether err is what go-redis gives while Redis is down,
// starting, failing over or refusing writes.
func redisAway(err error) bool {
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	for _, cause := range []error{io.EOF, io.ErrUnexpectedEOF, redis.ErrClosed, redis.ErrPoolTimeout, redis.ErrPoolExhausted} {
		if errors.Is(err, cause) {
			return true
		}
	}
	for _, prefix := range []string{
		"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "NOREPLICAS", "MISCONF", "BUSY ", "UNBLOCKED",
		"NOAUTH", "WRONGPASS", "max number of clients",
	} {
		if redis.HasErrorPrefix(err, prefix) {
			return true
		}
	}
	// The Sentinel client has no typed error for this.
	return strings.Contains(err.Error(), "all sentinels")
}
