package client

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	transport "github.com/usherq/usher/internal/client"
)

// The kinds of error, for [errors.Is].
var (
	// ErrInvalid is a mistake in the call, such as an unknown template or a wrong input.
	ErrInvalid = errors.New("the call is not valid")
	// ErrDenied is a token that is missing or has expired, or that does not allow the call.
	ErrDenied = errors.New("not allowed")
	// ErrNotFound is something that does not exist, is someone else's or is no longer kept.
	ErrNotFound = errors.New("not found")
	// ErrConflict is a name or key that is taken, or a state that does not allow the call.
	ErrConflict = errors.New("conflict")
	// ErrLimit is a limit that has been reached. The call has had no effect.
	ErrLimit = errors.New("a limit is reached")
	// ErrUnavailable is an outage that the call did not outlast. It may have taken effect.
	ErrUnavailable = errors.New("Usher is not available")
	// ErrEnded is a request that has failed or been released, and so will not be claimed.
	// If it has failed, [errors.As] finds a *failure.Failure too.
	ErrEnded = errors.New("the request has ended")
	// ErrNotApplied is a change or a wake that did not take effect, though the request lives
	// on. If that is because something failed, [errors.As] finds a *failure.Failure too.
	ErrNotApplied = errors.New("not applied")
)

var kindOfStatus = map[int]error{
	http.StatusBadRequest: ErrInvalid, http.StatusRequestEntityTooLarge: ErrInvalid, http.StatusUnprocessableEntity: ErrInvalid,
	http.StatusUnauthorized: ErrDenied, http.StatusForbidden: ErrDenied,
	http.StatusNotFound: ErrNotFound, http.StatusGone: ErrNotFound,
	http.StatusConflict: ErrConflict, http.StatusPreconditionFailed: ErrConflict,
	http.StatusTooManyRequests: ErrLimit,
	http.StatusBadGateway:      ErrUnavailable, http.StatusServiceUnavailable: ErrUnavailable, http.StatusGatewayTimeout: ErrUnavailable,
}

// Error is a call that Usher has refused.
type Error struct {
	// Status is the HTTP status.
	Status int
	// Detail says what happened and what to do.
	Detail string
	// Fields says what is wrong with each field at fault, such as inputs.size.
	Fields map[string]string
	// RetryAfter is how long Usher asks the caller to wait, if it does.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Detail }

// Unwrap returns the kind of error, such as [ErrNotFound].
func (e *Error) Unwrap() error { return kindOfStatus[e.Status] }

// public turns the transport's errors, which speak of the command line's flags, into this package's.
func public(err error) error {
	if problem, ok := errors.AsType[*transport.Problem](err); ok {
		refusal := &Error{Status: problem.Status, Detail: problem.Detail, Fields: map[string]string{}, RetryAfter: problem.RetryAfter}
		for _, cause := range problem.Errors {
			if cause.Field != "" {
				refusal.Fields[cause.Field] = cause.Message
			}
		}
		return refusal
	}
	if away, ok := errors.AsType[*transport.Unreachable](err); ok {
		return fmt.Errorf("%w at %s: %w", ErrUnavailable, away.Addr, away.Cause)
	}
	return err
}
