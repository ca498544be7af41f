package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
)

const day = 24 * time.Hour

// usageSpans are the lengths of time by which the ledger is kept, the longest first, and for
// how long; zero is for ever. lua/lib/usage.lua says what each holds.
var usageSpans = []struct {
	name         string
	length, kept time.Duration
}{{"day", day, 0}, {"hour", time.Hour, 35 * day}, {"minute", time.Minute, day}}

func luaUsageSpans() string {
	var b strings.Builder
	for _, span := range usageSpans {
		kept := span.kept
		if kept > 0 {
			kept += 61 * span.length // To read a time takes the spans before it in its day, or in its hour.
		}
		fmt.Fprintf(&b, "{name = '%s', length = %d, kept = %d},", span.name, span.length.Milliseconds(), kept.Milliseconds())
	}
	return "local function usage_spans() return {" + b.String() + "} end\n"
}

// Usage reads the ledger. It adds up, for each end of the span, all that was used before it.
func (t teams) Usage(ctx context.Context, from, to time.Time) (backstage.Usage, error) {
	overview, err := overviewScript.run(ctx, t.q, noArgs{})
	if err != nil {
		return backstage.Usage{}, err
	}
	now := overview.Now
	began, err := t.q.redis.HGet(ctx, t.q.prefix+"meta", "usage_since").Int64()
	if errors.Is(err, redis.Nil) {
		began = now.UnixMilli()
	} else if err != nil {
		return backstage.Usage{}, classifyError(err)
	}
	first := fromMillis(began)
	if from.IsZero() {
		from = first
	}
	if to.IsZero() {
		to = now
	}
	u := ledgerReading{q: t.q, now: now, first: first.Truncate(day), Usage: backstage.Usage{
		From: roundForLedger(from, now, false), To: roundForLedger(to, now, true), Accounts: map[backstage.Account]*backstage.Used{},
	}}
	if !u.From.Before(u.To) {
		u.From = u.To
		return u.Usage, nil
	}
	return u.Usage, u.read(ctx)
}

// roundForLedger rounds a time down, or up, to the shortest span that is still kept for it.
func roundForLedger(moment, now time.Time, up bool) time.Time {
	length := day
	for _, span := range usageSpans {
		if now.Sub(moment) < span.kept {
			length = span.length
		}
	}
	if up {
		moment = moment.Add(length - 1)
	}
	if moment = moment.Truncate(length).UTC(); moment.After(now) {
		return now
	}
	return moment
}

type ledgerReading struct {
	backstage.Usage
	q          *Queue
	now, first time.Time
}

// ledgerPart is one hash of the ledger, and whether its changes come before each end of the span.
type ledgerPart struct {
	key    string
	start  time.Time
	before [2]bool
}

func (u *ledgerReading) read(ctx context.Context) error {
	parts, byKey := []*ledgerPart{}, map[string]*ledgerPart{}
	for i, end := range []time.Time{u.From, u.To} {
		if end.Equal(u.now) {
			end = end.Truncate(day).Add(day) // Today's hash has nothing later.
		}
		at := u.first
		for _, span := range usageSpans {
			for ; !at.Add(span.length).After(end); at = at.Add(span.length) {
				key := fmt.Sprintf("%susage:%s:%d", u.q.prefix, span.name, at.UnixMilli())
				if byKey[key] == nil {
					byKey[key] = &ledgerPart{key: key, start: at}
					parts = append(parts, byKey[key])
				}
				byKey[key].before[i] = true
			}
		}
	}
	for _, part := range parts {
		if err := u.readPart(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (u *ledgerReading) readPart(ctx context.Context, part *ledgerPart) error {
	scan := u.q.redis.HScan(ctx, part.key, 0, "", 1000).Iterator()
	fields := map[string]string{} // A scan may repeat itself.
	for pair := range slices.Chunk(slices.Collect(scan.Vals(ctx)), 2) {
		fields[pair[0]] = pair[1]
	}
	for field, value := range fields {
		if err := u.add(part, field, value); err != nil {
			return fmt.Errorf("read %q of %s: %w", field, part.key, err)
		}
	}
	return classifyError(scan.Err())
}

func (u *ledgerReading) add(part *ledgerPart, field, value string) error {
	var changes, late [3]float64
	var requests, waited float64
	if _, err := fmt.Sscan(value, &changes[0], &late[0], &changes[1], &late[1], &changes[2], &late[2], &requests, &waited); err != nil {
		return err
	}
	var account backstage.Account
	account.Team, field, _ = strings.Cut(field, "\n")
	account.Template, account.Owner, _ = strings.Cut(field, "\n")
	if u.Accounts[account] == nil {
		u.Accounts[account] = &backstage.Used{}
	}
	used := u.Accounts[account]
	for i, end := range []time.Time{u.From, u.To} {
		if !part.before[i] {
			continue
		}
		sign := float64(2*i - 1)
		for k, sum := range []*float64{&used.CPU, &used.Memory, &used.Devices} {
			*sum += sign * (changes[k]*float64(end.Sub(part.start).Milliseconds()) - late[k])
		}
		used.Requests, used.Waited = used.Requests+sign*requests, used.Waited+sign*waited
	}
	return nil
}
