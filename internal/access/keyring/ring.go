// Package keyring keeps Usher's own signing keys in Redis, as a ring of
// previous, current and next. The current key signs, and all three verify.
//
// Two rotations in quick succession would push a key off the ring while a call
// signed with it is in flight, so a key that falls off verifies for a short
// grace more. A replica that meets a key it does not know reads the ring again.
package keyring

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// grace is how long a key still verifies after it has left the ring.
const grace = 5 * time.Minute

const (
	// cacheFor bounds how long a replica goes on trusting a revoked key.
	cacheFor    = time.Second
	loadTimeout = 2 * time.Second
)

var errUnknownKey = errors.New("signed with a key that is not in the ring")

var (
	//go:embed load.lua
	loadSource string
	//go:embed rotate.lua
	rotateSource string

	loadScript   = redis.NewScript(loadSource)
	rotateScript = redis.NewScript(rotateSource)
)

// Ring is one replica's view of the keys. It is safe for concurrent use.
type Ring struct {
	client redis.UniversalClient
	keys   []string
	grace  time.Duration

	cached  atomic.Pointer[snapshot]
	loading chan struct{} // a lock that can be given up on
}

type snapshot struct {
	// asked is taken before Redis is read, so the snapshot holds every key
	// that existed by then.
	asked time.Time
	// stale marks a copy that stands in because Redis could not be read.
	stale error
	// keys holds current, next, previous if there is one, and those in grace.
	keys        []Key
	hasPrevious bool
}

// New returns the ring of an installation. The keys are made on first use.
func New(client redis.UniversalClient, prefix string) *Ring {
	return &Ring{client: client, keys: redisKeys(prefix), grace: grace, loading: make(chan struct{}, 1)}
}

// Current returns the key to sign with.
func (r *Ring) Current(ctx context.Context) (Key, error) {
	s, err := r.since(ctx, time.Now().Add(-cacheFor))
	if err != nil {
		return Key{}, err
	}
	return s.keys[0], nil
}

// lookup returns the key with the ID, or errUnknownKey.
func (r *Ring) lookup(ctx context.Context, id string) (Key, error) {
	now := time.Now()
	var s *snapshot
	for _, oldest := range []time.Time{now.Add(-cacheFor), now} {
		var err error
		if s, err = r.since(ctx, oldest); err != nil {
			return Key{}, err
		}
		for _, key := range s.keys {
			if key.ID == id {
				return key, nil
			}
		}
	}
	if s.stale != nil {
		return Key{}, s.stale
	}
	return Key{}, errUnknownKey
}

// Positions names the keys of the ring by their IDs.
type Positions struct {
	Previous string `json:"previous,omitempty"`
	Current  string `json:"current"`
	Next     string `json:"next"`
}

// Rotate makes the next key current, for every replica at once.
func (r *Ring) Rotate(ctx context.Context) (Positions, error) {
	if _, err := r.Current(ctx); err != nil {
		return Positions{}, err
	}
	if err := rotateScript.Run(ctx, r.client, r.keys, newSeed(), r.grace.Milliseconds()).Err(); err != nil {
		return Positions{}, fmt.Errorf("rotate the signing keys: %w", err)
	}
	return r.positions(ctx)
}

// Revoke replaces every key, with no grace. It is for keys that have leaked.
func (r *Ring) Revoke(ctx context.Context) (Positions, error) {
	if err := r.client.Del(ctx, r.keys...).Err(); err != nil {
		return Positions{}, fmt.Errorf("revoke the signing keys: %w", err)
	}
	return r.positions(ctx)
}

func (r *Ring) positions(ctx context.Context) (Positions, error) {
	s, err := r.since(ctx, time.Now())
	if err != nil {
		return Positions{}, err
	}
	positions := Positions{Current: s.keys[0].ID, Next: s.keys[1].ID}
	if s.hasPrevious {
		positions.Previous = s.keys[2].ID
	}
	return positions, s.stale
}

// since returns a snapshot that was asked for no earlier than oldest. Callers
// who wait together share one read, so that a flood of unknown key IDs costs
// Redis one call at a time.
func (r *Ring) since(ctx context.Context, oldest time.Time) (*snapshot, error) {
	if s := r.cached.Load(); s != nil && !s.asked.Before(oldest) {
		return s, nil
	}
	select {
	case r.loading <- struct{}{}:
		defer func() { <-r.loading }()
	case <-ctx.Done():
		return nil, fmt.Errorf("read the signing keys: %w", ctx.Err())
	}
	last := r.cached.Load()
	if last != nil && !last.asked.Before(oldest) {
		return last, nil
	}
	s, err := r.load(ctx)
	if err != nil {
		if last == nil {
			return nil, err
		}
		// While Redis is away nobody can rotate, so the old keys are still right.
		s = &snapshot{asked: time.Now(), stale: err, keys: last.keys, hasPrevious: last.hasPrevious}
	}
	r.cached.Store(s)
	return s, nil
}

func (r *Ring) load(ctx context.Context) (*snapshot, error) {
	// Others wait for this read, so it must not end with its caller.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
	defer cancel()
	s := &snapshot{asked: time.Now()}
	seeds, err := loadScript.Run(ctx, r.client, r.keys, newSeed(), newSeed()).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("read the signing keys: %w", err)
	}
	s.hasPrevious = seeds[2] != ""
	for i, seed := range seeds {
		if i == 2 && !s.hasPrevious {
			continue
		}
		key, err := keyFromSeed(seed)
		if err != nil {
			return nil, err
		}
		s.keys = append(s.keys, key)
	}
	return s, nil
}
