package backstage

import "context"

type (
	seenStateKey struct{}
	seenTagKey   struct{}
)

// WithSeenState has a *queue.Queue move, retry, wake or put to sleep a request only if it is
// still in this state, and else fail with queue.ErrStale. An empty state allows any.
func WithSeenState(ctx context.Context, state string) context.Context {
	return context.WithValue(ctx, seenStateKey{}, state)
}

// SeenStateOf returns what WithSeenState was given, or "".
func SeenStateOf(ctx context.Context) string {
	state, _ := ctx.Value(seenStateKey{}).(string)
	return state
}

// WithSeenTag has a *templates.Store remove a tag only if it still points at this
// revision, and else fail with templates.ErrConflict. Zero allows any.
func WithSeenTag(ctx context.Context, revision int) context.Context {
	return context.WithValue(ctx, seenTagKey{}, revision)
}

// SeenTagOf returns what WithSeenTag was given, or zero.
func SeenTagOf(ctx context.Context) int {
	revision, _ := ctx.Value(seenTagKey{}).(int)
	return revision
}
