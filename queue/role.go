package queue

import (
	"context"
	"crypto/rand"
	"time"
)

var roleScript = newScript("role")

// Lead runs duty whenever this replica holds the named role, which one replica
// does at a time, until ctx ends. The duty's context ends when the lease may
// have run out. A replica that stops hands the role over at once.
func (q *Queue) Lead(ctx context.Context, role string, duty func(context.Context)) {
	q.lead(ctx, role, func(ctx context.Context, _ string) { duty(ctx) })
}

func (q *Queue) lead(ctx context.Context, role string, duty func(ctx context.Context, token string)) {
	vacancy, cancel := q.hints.listen("role")
	defer cancel()
	token := rand.Text()
	for {
		asked := time.Now()
		held, _ := q.run(ctx, roleScript, args{"role": role, "token": token, "ttl": q.lease.Milliseconds()}).Bool()
		if held {
			q.log.Info("took a role", "role", role)
			q.serveTerm(ctx, role, token, asked, duty)
			token = rand.Text()
		}
		if !pause(ctx, q.lease/8, vacancy) {
			return
		}
	}
}

// serveTerm runs duty and renews the lease until either ends.
func (q *Queue) serveTerm(ctx context.Context, role, token string, since time.Time, duty func(context.Context, string)) {
	term, end := context.WithCancel(ctx)
	expiry := time.AfterFunc(time.Until(since.Add(q.lease)), end)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer end()
		duty(term, token)
	}()

	for pause(term, q.lease/4, nil) {
		asked := time.Now()
		held, err := q.run(term, roleScript, args{"role": role, "token": token, "ttl": q.lease.Milliseconds(), "renew": true}).Bool()
		if held {
			expiry.Reset(time.Until(asked.Add(q.lease)))
		} else if err == nil {
			break
		}
	}
	end()
	expiry.Stop()
	<-done

	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	q.run(parting, roleScript, args{"role": role, "token": token}) // if this fails, the lease runs out
}
