package queue

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

type roleArgs struct {
	Role  string `json:"role"`
	Token string `json:"token"`
	TTL   int64  `json:"ttl,omitempty"`
	Renew bool   `json:"renew"`
}

var roleScript = newScript[roleArgs, bool]("role")

// Lead runs duty whenever this replica holds the named role, which one replica
// does at a time, until ctx ends. The duty's context ends when the lease may
// have run out. A replica that stops hands the role over at once.
func (q *Queue) Lead(ctx context.Context, role string, duty func(context.Context)) {
	q.lead(ctx, role, func(ctx context.Context, _ string) { duty(ctx) })
}

func (q *Queue) lead(ctx context.Context, role string, duty func(ctx context.Context, token string)) {
	vacancy, cancel := q.hints.Listen("role")
	defer cancel()
	token := rand.Text()
	for {
		asked := time.Now()
		held, _ := roleScript.run(ctx, q, roleArgs{Role: role, Token: token, TTL: q.lease.Milliseconds()})
		if held {
			q.log.Info("took a role", "role", role)
			q.holdRole(ctx, role, token, asked, duty)
			token = rand.Text()
		}
		if !wait.Or(ctx, q.lease/8, vacancy) {
			return
		}
	}
}

// holdRole runs duty and renews the lease until either ends.
func (q *Queue) holdRole(ctx context.Context, role, token string, since time.Time, duty func(context.Context, string)) {
	onDuty, end := context.WithCancel(ctx)
	expiry := time.AfterFunc(time.Until(since.Add(q.lease)), end)
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		defer end()
		duty(onDuty, token)
	}()

	for wait.For(onDuty, q.lease/4) {
		asked := time.Now()
		held, err := roleScript.run(onDuty, q, roleArgs{Role: role, Token: token, TTL: q.lease.Milliseconds(), Renew: true})
		if held {
			expiry.Reset(time.Until(asked.Add(q.lease)))
		} else if err == nil {
			break
		}
	}
	end()
	expiry.Stop()
	<-returned

	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = roleScript.do(parting, q, roleArgs{Role: role, Token: token}) // if this fails, the lease runs out
}
