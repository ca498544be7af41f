package gateway

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/stages"
)

// loggedChanges is how far behind a replica can be, and still read only what has changed.
const loggedChanges = 1024

var (
	//go:embed announce.lua
	announceSource string
	//go:embed reserve.lua
	reserveSource string
	//go:embed save.lua
	saveSource string
	//go:embed remove.lua
	removeSource string

	reserveScript = redis.NewScript(reserveSource)
	saveScript    = redis.NewScript(announceSource + saveSource)
	removeScript  = redis.NewScript(announceSource + removeSource)
)

type store struct {
	client redis.UniversalClient
	keys   keys
}

// name returns the name of a stage's route, making one if there is none. It is
// the subdomain of an HTTP route, and has 130 random bits.
func (s store) name(ctx context.Context, stage string) (string, error) {
	pipe := s.client.TxPipeline()
	pipe.HSetNX(ctx, s.keys.stages, stage, strings.ToLower(rand.Text()))
	name := pipe.HGet(ctx, s.keys.stages, stage)
	if _, err := pipe.Exec(ctx); err != nil {
		return "", fmt.Errorf("name the route: %w", err)
	}
	return name.Val(), nil
}

// get returns nil if there is no such route.
func (s store) get(ctx context.Context, name string) (*record, error) {
	encoded, err := s.client.HGet(ctx, s.keys.routes, name).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the route: %w", err)
	}
	return decodeRecord(encoded)
}

// list returns every route, and the number of the last change.
func (s store) list(ctx context.Context) (map[string]*record, int64, error) {
	pipe := s.client.TxPipeline()
	all, last := pipe.HGetAll(ctx, s.keys.routes), pipe.ZRangeWithScores(ctx, s.keys.log, -1, -1)
	_, err := pipe.Exec(ctx)
	if err != nil {
		return nil, 0, fmt.Errorf("list the routes: %w", err)
	}
	records := make(map[string]*record, len(all.Val()))
	for name, encoded := range all.Val() {
		if records[name], err = decodeRecord(encoded); err != nil {
			return nil, 0, err
		}
	}
	return records, numberOf(last.Val()), nil
}

// listSince returns the routes that have changed after a change, with nil for one that
// is gone, and the number of the last. The map is nil if the log does not reach that far.
func (s store) listSince(ctx context.Context, seen int64) (map[string]*record, int64, error) {
	pipe := s.client.TxPipeline()
	changed := pipe.ZRangeArgs(ctx, redis.ZRangeArgs{Key: s.keys.log, ByScore: true, Start: seen + 1, Stop: "+inf"})
	last := pipe.ZRangeWithScores(ctx, s.keys.log, -1, -1)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, 0, fmt.Errorf("list the routes that have changed: %w", err)
	}
	records, names, number := map[string]*record{}, changed.Val(), numberOf(last.Val())
	if number < seen || number > seen+loggedChanges {
		return nil, number, nil
	}
	if len(names) == 0 {
		return records, number, nil
	}
	all, err := s.client.HMGet(ctx, s.keys.routes, names...).Result()
	if err != nil {
		return nil, 0, fmt.Errorf("read the routes that have changed: %w", err)
	}
	for i, name := range names {
		records[name] = nil
		if encoded, exists := all[i].(string); exists {
			if records[name], err = decodeRecord(encoded); err != nil {
				return nil, 0, err
			}
		}
	}
	return records, number, nil
}

func numberOf(last []redis.Z) int64 {
	if len(last) == 0 {
		return 0
	}
	return int64(last[0].Score)
}

// reserve returns the route's port, or 0 if none is free. If the route holds
// the port giveBack, it gets another.
func (s store) reserve(ctx context.Context, name string, ports Ports, giveBack int) (int, error) {
	port, err := reserveScript.Run(ctx, s.client, s.keys.all(), name, ports.Low, ports.High, giveBack).Int()
	if err != nil {
		return 0, fmt.Errorf("reserve a port: %w", err)
	}
	return port, nil
}

func (s store) save(ctx context.Context, stage, name string, r record) error {
	encoded, err := r.encode()
	if err != nil {
		return fmt.Errorf("encode the route: %w", err)
	}
	saved, err := saveScript.Run(ctx, s.client, s.keys.all(), stage, s.keys.changes, loggedChanges, name, encoded).Bool()
	if err != nil {
		return fmt.Errorf("store the route: %w", err)
	}
	if !saved {
		return errors.New("the route was removed while it was being stored")
	}
	return nil
}

// remove keeps whose the route was, if it is told that.
func (s store) remove(ctx context.Context, stage string, of *stages.Request) (name string, err error) {
	var was []byte
	if of != nil && of.ID != "" {
		was, _ = json.Marshal(stages.Request{ID: of.ID, Owner: of.Owner, Template: of.Template}) // strings always encode
	}
	name, err = removeScript.Run(ctx, s.client, s.keys.all(), stage, s.keys.changes, loggedChanges,
		was, int(releasedTime.Seconds()), mostReleased).Text()
	if err != nil {
		return "", fmt.Errorf("remove the route: %w", err)
	}
	return name, nil
}

// released returns the request that had a route, or nil if none is remembered.
func (s store) released(ctx context.Context, name string) (was *stages.Request, _ error) {
	encoded, err := s.client.Get(ctx, s.keys.releasedAt(name)).Bytes()
	if err == nil {
		err = json.Unmarshal(encoded, &was)
	}
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, fmt.Errorf("read a released route: %w", err)
	}
	return was, nil
}

// stages lists a page of the keys of the stages that have a route, or a part of one.
func (s store) stages(ctx context.Context, cursor uint64) (page []string, next uint64, _ error) {
	pairs, next, err := s.client.HScan(ctx, s.keys.stages, cursor, "", 0).Result()
	if err != nil {
		return nil, cursor, fmt.Errorf("list the routes: %w", err)
	}
	for i := 0; i < len(pairs); i += 2 {
		page = append(page, pairs[i])
	}
	return page, next, nil
}

// ofStage returns the name of a stage's route, and nil if it has no route.
func (s store) ofStage(ctx context.Context, stage string) (string, *record, error) {
	name, err := s.client.HGet(ctx, s.keys.stages, stage).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil, nil
	}
	if err != nil {
		return "", nil, fmt.Errorf("read the route: %w", err)
	}
	stored, err := s.get(ctx, name)
	return name, stored, err
}
