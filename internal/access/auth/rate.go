package auth

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed rate.lua
var rateSource string

var rateScript = redis.NewScript(rateSource)

// Rate is a number of calls in a period, all of which may come at once. The
// zero value is no limit.
type Rate struct {
	Calls  int
	Period time.Duration
}

// ParseRate reads a rate such as "10/s", "600/h" or "5/30s". "" is no limit.
func ParseRate(text string) (Rate, error) {
	if text == "" {
		return Rate{}, nil
	}
	count, per, _ := strings.Cut(text, "/")
	if per == "s" || per == "m" || per == "h" {
		per = "1" + per
	}
	calls, countErr := strconv.Atoi(count)
	period, periodErr := time.ParseDuration(per)
	if countErr != nil || periodErr != nil || calls < 1 || period/time.Duration(calls) < time.Microsecond {
		return Rate{}, fmt.Errorf("%q is not a rate such as 10/s, 600/h or 5/30s", text)
	}
	return Rate{Calls: calls, Period: period}, nil
}

// Limiter holds each owner to a rate, counted in Redis for all replicas.
type Limiter struct {
	client redis.UniversalClient
	keys   keys
	rate   Rate
}

// NewLimiter returns a limiter for an installation.
func NewLimiter(client redis.UniversalClient, prefix string, rate Rate) *Limiter {
	return &Limiter{client: client, keys: keys(prefix), rate: rate}
}

// Take counts one call against the owner, or refuses it. With no limit it
// costs nothing.
func (l *Limiter) Take(ctx context.Context, owner string) error {
	if l == nil || l.rate.Calls == 0 {
		return nil
	}
	cost := l.rate.Period.Microseconds() / int64(l.rate.Calls)
	micros, err := rateScript.Run(ctx, l.client, []string{l.keys.rate(owner)}, cost, cost*int64(l.rate.Calls)).Int64()
	if err != nil {
		return fmt.Errorf("check the rate limit: %w", err)
	}
	if micros == 0 {
		return nil
	}
	wait := (time.Duration(micros)*time.Microsecond + time.Second - 1).Truncate(time.Second)
	refusal := refuse(http.StatusTooManyRequests, "owner %q is over the limit of %d changes in %s; try again in %s",
		owner, l.rate.Calls, l.rate.Period, wait)
	refusal.RetryAfter = wait
	return refusal
}
