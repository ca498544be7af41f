package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

const (
	userPrefix = "usher-"

	schema = `{
		"type": "object",
		"additionalProperties": false,
		"properties": {"access": {"enum": ["read", "write"], "default": "write"}},
		"examples": [{"access": "write"}, {"access": "read"}]
	}`
)

// users is the module. It embeds Base for Notify, since no event concerns it.
type users struct {
	stages.Base
	redis *redis.Client
	limit int
}

type config struct {
	Access string `json:"access"`
}

type state struct {
	Password string `json:"password"`
}

func (users) Describe(context.Context) (stages.Description, error) {
	return stages.Description{
		Kind:    "redis_user",
		Summary: "A user and a key prefix of its own in the shared Redis",
		Schema:  json.RawMessage(schema),
		Form:    []stages.Hint{{Field: "access", Label: "Access", Help: "Whether the user may change its keys"}},
		Gives: []stages.Output{
			{Name: "address", Type: "text"},
			{Name: "prefix", Type: "text"},
			{Name: "username", Type: "text"},
			{Name: "password", Type: "secret", Sensitive: true},
			{Name: "url", Type: "url", Sensitive: true},
		},
	}, nil
}

// Plan makes a new request wait while the Redis is full.
func (u users) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	if call.Action != stages.Create {
		return stages.Plan{}, nil
	}
	names, err := u.redis.ACLUsers(ctx).Result()
	if err != nil {
		return stages.Plan{}, fmt.Errorf("list users: %w", err)
	}
	others := slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, userPrefix) || name == username(call)
	})
	if len(others) < u.limit {
		return stages.Plan{}, nil
	}
	return stages.Plan{Failure: &failure.Failure{
		Class: failure.Pending, Reason: "redis_full", Detail: fmt.Sprintf("the shared Redis is at its limit of %d users", u.limit),
	}}, nil
}

// Apply has Usher store a password before it uses one. Whichever call is then
// lost or repeated, the password in Redis is the one in the outputs.
func (u users) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	if call.State == nil {
		kept, err := json.Marshal(state{Password: rand.Text()})
		return stages.Result{Status: stages.Working, Reason: "choosing a password", State: kept, Again: stages.Duration(time.Millisecond)}, err
	}
	want, kept := config{Access: "write"}, state{}
	if err := errors.Join(json.Unmarshal(call.Config, &want), json.Unmarshal(call.State, &kept)); err != nil {
		return stages.Result{}, fmt.Errorf("decode the call: %w", err)
	}
	name, address := username(call), u.redis.Options().Addr
	rules := []string{"reset", "on", ">" + kept.Password, "~" + name + ":*", "+@connection", "+@read"}
	if want.Access == "write" {
		rules = append(rules, "+@write")
	}
	// These would show or touch other users' keys whatever the key pattern.
	rules = append(rules, "-@dangerous", "-scan", "-randomkey", "-function")
	if err := u.redis.ACLSetUser(ctx, name, rules...).Err(); err != nil {
		return stages.Result{}, fmt.Errorf("set user %s: %w", name, err)
	}
	login := url.URL{Scheme: "redis", User: url.UserPassword(name, kept.Password), Host: address}
	return stages.Result{Status: stages.Done, Outputs: map[string]any{
		"address": address, "prefix": name + ":", "username": name, "password": kept.Password, "url": login.String(),
	}}, nil
}

// Read asks Redis what the user may really do.
func (u users) Read(ctx context.Context, call stages.Call) (stages.Reading, error) {
	name := username(call)
	err := u.redis.Do(ctx, "ACL", "GETUSER", name).Err()
	if errors.Is(err, redis.Nil) {
		return stages.Reading{Missing: true}, nil
	}
	if err != nil {
		return stages.Reading{}, fmt.Errorf("get user %s: %w", name, err)
	}
	verdict, err := u.redis.ACLDryRun(ctx, name, "SET", name+":key", "value").Result()
	if err != nil {
		return stages.Reading{}, fmt.Errorf("try a write as %s: %w", name, err)
	}
	access := "read"
	if verdict == "OK" {
		access = "write"
	}
	return stages.Reading{Config: map[string]any{"access": access}}, nil
}

// Destroy removes the user first, so that no key is written behind the scan.
func (u users) Destroy(ctx context.Context, call stages.Call) (stages.Result, error) {
	name := username(call)
	if err := u.redis.ACLDelUser(ctx, name).Err(); err != nil {
		return stages.Result{}, fmt.Errorf("delete user %s: %w", name, err)
	}
	keys := u.redis.Scan(ctx, 0, name+":*", 1000).Iterator()
	for key := range keys.Vals(ctx) {
		if err := u.redis.Unlink(ctx, key).Err(); err != nil {
			return stages.Result{}, fmt.Errorf("delete the keys of %s: %w", name, err)
		}
	}
	return stages.Result{Status: stages.Done}, keys.Err()
}

// username follows from the call alone, so Destroy needs no state to find it.
func username(call stages.Call) string {
	return userPrefix + call.Environment + "-" + call.Stage
}
