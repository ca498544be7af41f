package queue

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The kinds of error, for errors.Is. The text of the error itself gives the cause.
var (
	ErrNotFound  = errors.New("not found")
	ErrInvalid   = errors.New("invalid")
	ErrConflict  = errors.New("conflict")
	ErrNameTaken = errors.New("name taken")
	ErrEnded     = errors.New("request ended")
	ErrLimit     = errors.New("limit reached")
	// ErrStale means that the call was based on something that has since changed.
	ErrStale = errors.New("stale")
	// ErrLeaseLost means that the caller may no longer write.
	ErrLeaseLost = errors.New("lease lost")
	// ErrFormat means that Redis holds data from a newer release. Any call may
	// fail with it, and such an error is an ErrUnavailable too.
	ErrFormat = errors.New("unknown format")
	// ErrUnavailable means that Redis did not do its part. The call may have taken effect.
	ErrUnavailable = errors.New("redis is unavailable")
)

// refusals maps the codes that scripts refuse with.
var refusals = map[string]error{
	"not_found": ErrNotFound, "invalid": ErrInvalid, "conflict": ErrConflict, "name_taken": ErrNameTaken,
	"ended": ErrEnded, "limit": ErrLimit, "stale": ErrStale, "lease_lost": ErrLeaseLost,
	"format": errors.Join(ErrFormat, ErrUnavailable),
}

type refusalError struct {
	kind    error
	message string
}

func (e *refusalError) Error() string { return e.message }
func (e *refusalError) Unwrap() error { return e.kind }

func refuse(kind error, format string, args ...any) error {
	return &refusalError{kind, fmt.Sprintf(format, args...)}
}

// classifyError tells a script's refusal from a fault in Redis or on the way to it.
func classifyError(err error) error {
	if err == nil {
		return nil
	}
	var reply redis.Error
	if errors.As(err, &reply) {
		if rest, ok := strings.CutPrefix(reply.Error(), "USHER "); ok {
			code, message, _ := strings.Cut(rest, " ")
			return &refusalError{refusals[code], message}
		}
		if redis.HasErrorPrefix(err, "WRONGTYPE") || redis.HasErrorPrefix(err, "user_script") {
			return err // a fault in the data or the script, which no waiting mends
		}
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
