package admit

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/wire"
)

// ErrNoWindow says that there is no window with an ID.
var ErrNoWindow = errors.New("no such window")

// AddWindow stores a window that the caller has checked, and gives it an ID.
func (a *Admitter) AddWindow(ctx context.Context, w wire.Window) (wire.Window, error) {
	w.ID = strings.ToLower(rand.Text()[:8])
	encoded, err := json.Marshal(w)
	if err == nil {
		err = a.redis.HSet(ctx, a.windowsKey(), w.ID, encoded).Err()
	}
	if err != nil {
		return wire.Window{}, fmt.Errorf("store the window: %w", err)
	}
	return w, nil
}

// RemoveWindow ends a window now, or fails with ErrNoWindow.
func (a *Admitter) RemoveWindow(ctx context.Context, id string) error {
	removed, err := a.redis.HDel(ctx, a.windowsKey(), id).Result()
	if err != nil {
		return fmt.Errorf("remove window %s: %w", id, err)
	}
	if removed == 0 {
		return ErrNoWindow
	}
	return nil
}

// windows returns those that are open or still to come, soonest first, and
// Redis's time. It removes the rest.
func (a *Admitter) windows(ctx context.Context) ([]wire.Window, time.Time, error) {
	pipe := a.redis.Pipeline()
	stored, clock := pipe.HGetAll(ctx, a.windowsKey()), pipe.Time(ctx)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, time.Time{}, fmt.Errorf("read the pools' windows: %w", err)
	}
	var windows []wire.Window
	for id, encoded := range stored.Val() {
		var w wire.Window
		if err := json.Unmarshal([]byte(encoded), &w); err != nil {
			return nil, time.Time{}, fmt.Errorf("read window %s: %w", id, err)
		}
		if w.Until.After(clock.Val()) {
			windows = append(windows, w)
		} else {
			a.redis.HDel(ctx, a.windowsKey(), id) // or else the next reader does
		}
	}
	slices.SortFunc(windows, func(x, y wire.Window) int { return cmp.Or(x.From.Compare(y.From), cmp.Compare(x.ID, y.ID)) })
	return windows, clock.Val(), nil
}

// takenAtOpening returns the pool's count of members given out when the window
// was first seen open, which is the present count if that is now.
func (a *Admitter) takenAtOpening(ctx context.Context, w wire.Window, pool string, taken int) (int, error) {
	var first *redis.StringCmd
	_, err := a.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		key := a.windowOpenedKey(w.ID)
		pipe.HSetNX(ctx, key, pool, taken)
		first = pipe.HGet(ctx, key, pool)
		pipe.PExpireAt(ctx, key, w.Until.Add(time.Minute))
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("open window %s: %w", w.ID, err)
	}
	return first.Int()
}
