// Package limits keeps one client of the API from spoiling a replica for the
// others. It bounds the calls that a caller has open, the bytes that they hold,
// how many of them work at once, and how long a client may stall.
package limits

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usherq/usher/internal/access/auth"
)

// Options are the limits of one replica. Zero is no limit.
type Options struct {
	// Calls is how many a caller may have open, streams and long polls included.
	Calls int
	// Bytes is what those may hold in bodies, awaited requests and unsent replies.
	Bytes int64
	// Turns is how many of them work at once. An eighth as many heavy ones work beside those.
	Turns int
	// Stall is how long a client has to send a call, and how long it may leave a reply unread.
	Stall time.Duration
}

// Defaults are far above what a client needs that is not in a runaway loop.
var Defaults = Options{Calls: 5000, Bytes: 32 << 20, Turns: 8, Stall: 30 * time.Second}

const (
	turnsPerHeavyTurn = 8
	longestTurnWait   = 10 * time.Second
)

// Caller is whom a call counts against.
type Caller struct{ kind, name string }

// Subject is the caller who has a token for this name.
func Subject(name string) Caller { return Caller{"caller", name} }

// Environment is the caller made up of one environment's tasks and modules.
func Environment(id string) Caller { return Caller{"environment", id} }

// Limiter counts the open calls of each caller.
type Limiter struct {
	options  Options
	turnWait time.Duration
	pacer    pacer

	mu       sync.Mutex
	accounts map[Caller]*account
}

// New returns a limiter, which takes effect through [Limiter.Server] and [Limiter.Listener].
func New(options Options) *Limiter {
	return &Limiter{options: options, turnWait: longestTurnWait, accounts: map[Caller]*account{}}
}

// account is what one caller has open. It exists only while there is something.
type account struct {
	Caller
	calls int // guarded by the limiter's lock
	bytes atomic.Int64
	// Each call that works has a value in one of these. Heavy calls wait apart, so
	// that a caller's release is never behind its own scans.
	turns, heavyTurns chan struct{}
}

func (l *Limiter) open(caller Caller) (*account, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[caller]
	if a == nil {
		turns := l.options.Turns
		a = &account{Caller: caller, turns: make(chan struct{}, turns), heavyTurns: make(chan struct{}, max(1, turns/turnsPerHeavyTurn))}
		l.accounts[caller] = a
	}
	if l.options.Calls > 0 && a.calls >= l.options.Calls {
		return nil, caller.refuse("has %d calls open on this replica, which is all that --caller-calls allows; "+
			"close some streams or long polls, or follow many requests with one GET /events", a.calls)
	}
	a.calls++
	return a, nil
}

func (l *Limiter) close(a *account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.calls--; a.calls == 0 {
		delete(l.accounts, a.Caller)
	}
}

func (c Caller) refuse(format string, args ...any) error {
	return &auth.Refusal{
		Status: http.StatusTooManyRequests, RetryAfter: time.Second,
		Message: fmt.Sprintf("%s %q %s", c.kind, c.name, fmt.Sprintf(format, args...)),
	}
}
