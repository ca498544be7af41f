package limits

import (
	"context"
	"sync"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

// promptRefusals is how many of a caller's 429s in one second are sent at once.
const promptRefusals = 100

// pacer slows a caller that heeds no Retry-After. Each refusal is cheap, but a
// loop of them would take every core that the replica and Redis have.
type pacer struct {
	mu       sync.Mutex
	since    time.Time
	refusals map[Caller]int
}

// delay counts a refusal, and says how long to keep it from the caller.
func (p *pacer) delay(caller Caller, now time.Time) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.since) >= time.Second {
		p.since, p.refusals = now, map[Caller]int{}
	}
	if p.refusals[caller]++; p.refusals[caller] <= promptRefusals {
		return 0
	}
	return time.Second
}

// paceRefusal holds back a 429, if its caller has had too many. It holds only a call
// that is counted, since nothing would bound the others.
func (c *Call) paceRefusal(ctx context.Context) {
	c.mu.Lock()
	account := c.account
	c.returnTurn()
	c.mu.Unlock()
	if account != nil {
		wait.For(ctx, c.limiter.pacer.delay(account.Caller, time.Now()))
	}
}
