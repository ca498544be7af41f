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
)

var (
	//go:embed reserve.lua
	reserveSource string
	//go:embed save.lua
	saveSource string
	//go:embed remove.lua
	removeSource string

	reserveScript = redis.NewScript(reserveSource)
	saveScript    = redis.NewScript(saveSource)
	removeScript  = redis.NewScript(removeSource)
)

// record is a route as every replica reads it from Redis.
type record struct {
	Environment string `json:"environment"`
	// Port is set for a TCP route.
	Port int `json:"port,omitempty"`
	// Targets are the addresses to forward to. With a Primary it is the only
	// one, and there are none while no instance is healthy.
	Targets []string `json:"targets"`
	Primary string   `json:"primary,omitempty"`
}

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

func (s store) list(ctx context.Context) (map[string]*record, error) {
	all, err := s.client.HGetAll(ctx, s.keys.routes).Result()
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	records := make(map[string]*record, len(all))
	for name, encoded := range all {
		if records[name], err = decodeRecord(encoded); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func decodeRecord(encoded string) (*record, error) {
	var r record
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return nil, fmt.Errorf("decode a route: %w", err)
	}
	return &r, nil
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
	encoded, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("encode the route: %w", err)
	}
	saved, err := saveScript.Run(ctx, s.client, s.keys.all(), stage, name, encoded, s.keys.changes).Bool()
	if err != nil {
		return fmt.Errorf("store the route: %w", err)
	}
	if !saved {
		return errors.New("the route was removed while it was being stored")
	}
	return nil
}

func (s store) remove(ctx context.Context, stage string) (name string, err error) {
	name, err = removeScript.Run(ctx, s.client, s.keys.all(), stage, s.keys.changes).Text()
	if err != nil {
		return "", fmt.Errorf("remove the route: %w", err)
	}
	return name, nil
}

// stages lists the keys of the stages that have a route, or a part of one.
func (s store) stages(ctx context.Context) ([]string, error) {
	stages, err := s.client.HKeys(ctx, s.keys.stages).Result()
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	return stages, nil
}

// ofStage returns nil if the stage has no route.
func (s store) ofStage(ctx context.Context, stage string) (*record, error) {
	name, err := s.client.HGet(ctx, s.keys.stages, stage).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the route: %w", err)
	}
	return s.get(ctx, name)
}
