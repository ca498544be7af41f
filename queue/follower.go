package queue

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

const (
	changesBatch = 1000
	// A replica of the first release logs no changes, so a follower also reads everything now
	// and then: at a pace of one thing for each rereadEach, and sooner if its count is wrong.
	rereadEach, rereadAtMostEvery = 200 * time.Millisecond, 5 * time.Second
)

type changesArgs struct {
	Kind   string `json:"kind"`
	Cursor string `json:"cursor,omitempty"`
	Limit  int    `json:"limit"`
}

type changesReply struct {
	Cursor string   `reply:"cursor"`
	Lost   bool     `reply:"lost"`
	Names  []string `reply:"names"`
	Count  int      `reply:"count"`
}

var changesScript = newScript[changesArgs, changesReply]("changes")

// follower reads the shapes, or the environments, that scripts have logged as changed.
type follower[T any] struct {
	q    *Queue
	kind string
	// most is how many things list names, if not all.
	most   int
	list   func(context.Context) ([]string, error)
	read   func(context.Context, []string) ([]T, error)
	nameOf func(T) string

	cursor string
	known  map[string]bool
	// listed is when everything was last read, and took how long that took.
	listed time.Time
	took   time.Duration
}

func (f *follower[T]) Read(ctx context.Context, also ...string) (backstage.Update[T], error) {
	began := time.Now()
	changes, err := f.readLog(ctx)
	if err != nil {
		return backstage.Update[T]{}, err
	}
	names, whole := slices.Concat(changes.Names, also), changes.Lost || f.isDue(changes)
	if whole {
		all, err := f.list(ctx)
		if err != nil {
			return backstage.Update[T]{}, classifyError(err)
		}
		names = all
	}
	slices.Sort(names)
	names = slices.Compact(names)
	changed, err := f.read(ctx, names)
	if err != nil {
		return backstage.Update[T]{}, err
	}
	if f.cursor = changes.Cursor; whole {
		names, f.listed, f.took = slices.Sorted(maps.Keys(f.known)), time.Now(), time.Since(began)
	}
	return backstage.Update[T]{Changed: changed, Gone: f.noteRead(names, changed)}, nil
}

// readLog reads to the end of the log.
func (f *follower[T]) readLog(ctx context.Context) (changesReply, error) {
	var names []string
	for cursor := f.cursor; ; {
		reply, err := changesScript.run(ctx, f.q, changesArgs{Kind: f.kind, Cursor: cursor, Limit: changesBatch})
		if names, cursor = append(names, reply.Names...), reply.Cursor; err != nil || len(reply.Names) < changesBatch {
			reply.Names = names
			return reply, err
		}
	}
}

// isDue reports whether to read everything. Counts can be compared only while nothing has changed.
func (f *follower[T]) isDue(changes changesReply) bool {
	age, known := time.Since(f.listed), len(f.known)
	switch {
	case age >= max(time.Duration(known)*rereadEach, rereadAtMostEvery):
		return true
	case age < 20*f.took:
		return false
	case f.most > 0 && changes.Count > f.most:
		return known < f.most/2 || known > 2*f.most
	}
	return len(changes.Names) == 0 && changes.Count != known
}

// noteRead returns those of the names that were known, and were not found.
func (f *follower[T]) noteRead(names []string, found []T) (gone []string) {
	if f.known == nil {
		f.known = map[string]bool{}
	}
	exists := make(map[string]bool, len(found))
	for _, thing := range found {
		exists[f.nameOf(thing)] = true
	}
	for _, name := range names {
		if f.known[name] && !exists[name] {
			gone = append(gone, name)
			delete(f.known, name)
		}
	}
	maps.Copy(f.known, exists)
	return gone
}
