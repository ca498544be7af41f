package kept

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/store/bucket"
	"github.com/usherq/usher/queue"
)

const (
	poolPrefix = "pool_"
	// goneMark is put in a pool member's folder when its environment is first missed.
	goneMark = "gone"
	// grace spares what is new, so that a Redis which is being restored costs nothing recent.
	grace = time.Hour
)

var ownName = regexp.MustCompile(`^(log\.\d+-\d+\..+|files\.[0-9a-f]{32}|draft\.\d+|` + goneMark + `)$`)

// PoolHolder names the folder of an environment that no request has taken yet.
func PoolHolder(environment string) string { return poolPrefix + environment }

// Sweep removes what belongs to requests that the queue has forgotten.
func (s *Store) Sweep(ctx context.Context, q *queue.Queue, now time.Time) error {
	settings, err := q.Settings(ctx)
	if err != nil {
		return err
	}
	holders, err := s.bucket.Folders(ctx)
	if err != nil {
		return ofStore(err)
	}
	for _, holder := range holders {
		if environment, pooled := strings.CutPrefix(holder, poolPrefix); pooled {
			if _, err = q.Inspect(ctx, environment); errors.Is(err, queue.ErrNotFound) {
				err = s.sweepMember(ctx, holder, now.Add(-settings.Duration("keep_ended")))
			}
		} else if holder == replicasFolder {
			err = s.sweepReplicas(ctx, now.Add(-grace))
		} else if _, err = q.Get(ctx, holder); errors.Is(err, queue.ErrNotFound) {
			err = s.sweepHolder(ctx, holder, now.Add(-grace))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sweepMember waits out the request that may have taken the environment, and ended with it.
func (s *Store) sweepMember(ctx context.Context, holder string, before time.Time) error {
	objects, err := s.list(ctx, holder)
	if err != nil || len(objects) == 0 {
		return err
	}
	if !slices.ContainsFunc(objects, func(object bucket.Object) bool { return object.Name == goneMark }) {
		return s.put(ctx, holder+"/"+goneMark, strings.NewReader("\n"), 1, 0)
	}
	return s.sweepHolder(ctx, holder, before)
}

// sweepHolder removes a folder in which nothing has been written since a moment. It leaves
// alone whatever Usher did not write, in case the store was given a folder that has other uses.
func (s *Store) sweepHolder(ctx context.Context, holder string, before time.Time) error {
	objects, err := s.list(ctx, holder)
	if slices.ContainsFunc(objects, func(object bucket.Object) bool { return object.Written.After(before) }) {
		return nil
	}
	for _, object := range objects {
		if ownName.MatchString(object.Name) {
			err = errors.Join(err, s.remove(ctx, holder+"/"+object.Name))
		}
	}
	return err
}

func (s *Store) sweepReplicas(ctx context.Context, before time.Time) error {
	marks, err := s.list(ctx, replicasFolder)
	for _, mark := range marks {
		if mark.Written.Before(before) {
			err = errors.Join(err, s.remove(ctx, replicasFolder+"/"+mark.Name))
		}
	}
	return err
}
