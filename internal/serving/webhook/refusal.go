package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// longestRetryAfter keeps one mistaken answer from silencing a webhook for good.
const longestRetryAfter = time.Hour

// refusal is an answer other than 2xx.
type refusal struct {
	status  int
	retryAt time.Time
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the receiver answered %d %s", r.status, http.StatusText(r.status))
}

// heed notes what the receiver asked for, if anything, in the attempt that gave this error.
func (s *Status) heed(err error) {
	s.Gone, s.RetryAt, s.AnsweredVersion = false, time.Time{}, 0
	if refused, ok := errors.AsType[*refusal](err); ok {
		s.Gone, s.RetryAt, s.AnsweredVersion = refused.status == http.StatusGone, refused.retryAt, s.Version
	}
}

// retryAt reads Retry-After, which is seconds or a date. Anything else gives the zero time.
func retryAt(header http.Header, now time.Time) time.Time {
	var pause time.Duration
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		pause = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(text); err == nil {
		pause = date.Sub(now)
		if theirNow, err := http.ParseTime(header.Get("Date")); err == nil {
			pause = date.Sub(theirNow) // the two clocks may differ
		}
	}
	if pause <= 0 {
		return time.Time{}
	}
	return now.Add(min(pause, longestRetryAfter))
}
