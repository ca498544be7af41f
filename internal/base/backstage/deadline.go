package backstage

import (
	"context"
	"time"
)

type deadlineKey struct{}

// WithInvitationEnd has the queue release a new request at that time, whatever state it is then in.
func WithInvitationEnd(ctx context.Context, end time.Time) context.Context {
	return context.WithValue(ctx, deadlineKey{}, end)
}

// InvitationEndOf returns what WithInvitationEnd was given, or the zero time.
func InvitationEndOf(ctx context.Context) time.Time {
	end, _ := ctx.Value(deadlineKey{}).(time.Time)
	return end
}
