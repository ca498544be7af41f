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
	"github.com/usherq/usher/internal/admit"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/serving/webhook"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const (
	internalError = "Usher could not do this because of an error of its own; its log has the cause"
	// statusCallerLeft is nginx's status for a call that its client gave up.
	statusCallerLeft = 499
	outageRetry      = 2 * time.Second
	limitRetry       = 10 * time.Second
)

// statuses gives the answer to each error of another package whose own text is
// fit for the caller.
var statuses = []struct {
	err    error
	status int
}{
	{queue.ErrNotFound, http.StatusNotFound},
	{queue.ErrInvalid, http.StatusUnprocessableEntity},
	{queue.ErrConflict, http.StatusConflict},
	{queue.ErrNameTaken, http.StatusConflict},
	{queue.ErrEnded, http.StatusConflict},
	{queue.ErrStale, http.StatusConflict},
	{webhook.ErrNotFound, http.StatusNotFound},
	{webhook.ErrSecret, http.StatusUnprocessableEntity},
	{templates.ErrInvalid, http.StatusUnprocessableEntity},
	{templates.ErrNotFound, http.StatusNotFound},
	{templates.ErrRetracted, http.StatusConflict},
	{templates.ErrConflict, http.StatusPreconditionFailed},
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
			return problem(known.status, "%s", strings.TrimPrefix(err.Error(), known.err.Error()+": "))
		}
	}
	if refusal, ok := errors.AsType[*registry.InvalidError](err); ok {
		return invalid(refusal.Field, "%v", refusal)
	}
	if errors.Is(err, queue.ErrLimit) {
		return problem(http.StatusTooManyRequests, "%v; try again later", err).retryAfter(limitRetry)
	}
	if refusal, ok := errors.AsType[*templates.InputError](err); ok {
		p := invalid("template", "%v", refusal)
		if refusal.Field != "" {
			p.Errors[0].Field = "inputs." + refusal.Field
		}
		p.Detail = refusal.Message // it names the field already
		return p
	}
	if refusal, ok := errors.AsType[*templates.Error](err); ok {
		causes := make([]wire.Cause, len(refusal.Problems))
		for i, p := range refusal.Problems {
			causes[i] = wire.Cause{File: p.File, Line: p.Line, Message: p.Message}
		}
		return caused(http.StatusUnprocessableEntity, causes...)
	}
	if refusal, ok := errors.AsType[*failure.Failure](err); ok {
		return problem(http.StatusUnprocessableEntity, "%v", refusal)
	}
	return outage(err)
}

// inField says which field the queue's refusal of a value is about.
func inField(field string, err error) error {
	if errors.Is(err, queue.ErrInvalid) {
		return invalid(field, "%v", err)
	}
	return err
}

// engineError is for a call to the engine, to which any error that is not a
// refusal is an outage: Nomad's own 500 or 403, say.
func (s *Server) engineError(err error) error {
	if err == nil || problemFor(err).Status != http.StatusInternalServerError {
		return err
	}
	s.logSometimes.Do(func() { s.Logger.Warn("the engine could not answer a call", "error", err) })
	return unavailable("Nomad or a module did not answer as it should; Usher's log has the cause. Try again shortly")
}

// outage words an error that is no fault of the caller's. It names no address.
func outage(err error) *Problem {
	_, overHTTP := errors.AsType[*url.Error](err)
	switch {
	case errors.Is(err, context.Canceled):
		return problem(statusCallerLeft, "the call was cancelled")
	case overHTTP, errors.Is(err, admit.ErrUnavailable):
		return unavailable("Nomad, Consul or a module cannot be reached; /readyz says more. Try again shortly")
	case errors.Is(err, queue.ErrFormat):
		return unavailable("a newer Usher has upgraded what Redis holds, so this replica must be replaced")
	case redis.IsOOMError(err):
		return unavailable("Redis is out of memory, so nothing new can be stored; try again later, or ask the operator to raise its maxmemory or lower keep_ended")
	case errors.Is(err, queue.ErrUnavailable) || redisAway(err):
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
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return true
	}
	for _, prefix := range []string{
		"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED ", "ASK ", "NOREPLICAS",
		"MISCONF", "BUSY ", "UNBLOCKED", "NOAUTH", "WRONGPASS", "max number of clients",
	} {
		if redis.HasErrorPrefix(err, prefix) {
			return true
		}
	}
	// Most errors of the client itself, about its pool, Sentinels or a Cluster's shape, have no type but this prefix.
	_, replied := errors.AsType[redis.Error](err)
	for ; err != nil && !replied; err = errors.Unwrap(err) {
		if strings.HasPrefix(err.Error(), "redis: ") {
			return true
		}
	}
	return false
}
