package audit

import "context"

type unseenKey struct{}

// WithUnseen marks a call from within Usher whose answer nobody is shown, so that it reveals nothing.
func WithUnseen(ctx context.Context) context.Context {
	return context.WithValue(ctx, unseenKey{}, true)
}

// IsUnseen reports whether the context has that mark.
func IsUnseen(ctx context.Context) bool { return ctx.Value(unseenKey{}) != nil }
