package limits

import (
	"context"
	"sync"
	"time"
)

const (
	// freeBytes is what a call may hold uncounted, since the number of calls is bounded too.
	freeBytes = 16 << 10
	// heavyBytes is the size above which a body makes its call heavy.
	heavyBytes = 64 << 10
)

// Call is one call from outside. It counts against nobody until [Call.Open]. The
// calls that the console makes to the API for a page are all part of the page's.
// The nil Call has no limits.
type Call struct {
	limiter *Limiter

	mu      sync.Mutex
	account *account
	// bytes is all that the call holds, and awaited the part that Wait has added.
	bytes, awaited int64
	// turn is the channel of the account in which the call has a value, if any.
	turn chan struct{}
}

type callKey struct{}

// From returns the call that a context belongs to, or nil.
func From(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// Open counts the call against a caller until it ends, or refuses it. A call that
// is counted already stays as it is.
func (c *Call) Open(caller Caller) (err error) {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account != nil {
		return nil
	}
	if c.account, err = c.limiter.open(caller); err != nil {
		return err
	}
	c.account.bytes.Add(c.counted())
	return c.checkBytes()
}

// Work waits for one of the caller's turns, or refuses the call. The call keeps the
// turn until it waits, reads from its client or writes to it. A call that scans is
// heavy, as is one with a large body.
func (c *Call) Work(ctx context.Context, scans bool) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account == nil || c.limiter.options.Turns == 0 {
		return nil
	}
	turn := c.account.turns
	if scans || c.bytes > heavyBytes {
		turn = c.account.heavyTurns
	}
	if turn == c.turn {
		return nil
	}
	c.returnTurn()
	if err := c.awaitTurn(ctx, turn); err != nil {
		return err
	}
	c.turn = turn
	// The replies to the calls that went before may be lying unread by now.
	return c.checkBytes()
}

func (c *Call) awaitTurn(ctx context.Context, turn chan<- struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil // The usual call needs no timer.
	default:
	}
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(c.limiter.turnWait):
		return c.account.refuse("has so many calls at work on this replica that this one got no turn within %s "+
			"(--caller-turns is %d); make fewer calls at once", c.limiter.turnWait, c.limiter.options.Turns)
	}
}

// Wait gives the call's turn back for a long poll. size says how many bytes the poll
// keeps in memory, and is asked only if the call is counted.
func (c *Call) Wait(size func() int) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account != nil {
		awaited := int64(size())
		c.add(awaited - c.awaited)
		c.awaited = awaited
		c.returnTurn()
	}
}

// hold adds to the call's bytes, or takes from them. It gives the turn back, since
// what follows goes at the client's pace.
func (c *Call) hold(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(int64(bytes))
	c.returnTurn()
}

// receive holds a part of the body, and refuses the call if that is too much.
func (c *Call) receive(bytes int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(int64(bytes))
	return c.checkBytes()
}

// end may be called more than once.
func (c *Call) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account != nil {
		c.add(-c.bytes)
		c.returnTurn()
		c.limiter.close(c.account)
		c.account = nil
	}
}

func (c *Call) counted() int64 { return max(0, c.bytes-freeBytes) }

func (c *Call) add(bytes int64) {
	before := c.counted()
	c.bytes += bytes
	if c.account != nil {
		c.account.bytes.Add(c.counted() - before)
	}
}

func (c *Call) returnTurn() {
	if c.turn != nil {
		<-c.turn
		c.turn = nil
	}
}

// checkBytes passes a call that is alone in holding anything, however low the limit.
func (c *Call) checkBytes() error {
	limit := c.limiter.options.Bytes
	if c.account == nil || limit == 0 || c.account.bytes.Load() <= max(limit, c.counted()) {
		return nil
	}
	return c.account.refuse("has calls open on this replica that hold more than the %d bytes which --caller-bytes allows; "+
		"read the replies, and send or await fewer large requests at once", limit)
}
