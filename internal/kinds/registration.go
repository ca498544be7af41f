package kinds

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/kinds/remote"
	"github.com/usherq/usher/stages"
)

const (
	shortestSecret = 16
	longestTimeout = time.Minute
)

//go:embed register.lua
var registerLua string

var registerScript = redis.NewScript(registerLua)

// Registration is a module that is served at a URL.
type Registration struct {
	URL    string `json:"url"`
	Secret string `json:"secret"`
	// Timeout bounds each call. Zero is the default.
	Timeout stages.Duration `json:"timeout,omitempty"`
	By      string          `json:"by,omitempty"`
	// Description is the module's answer when it was registered. Keeping it
	// lets templates be checked while the module is away.
	Description stages.Description `json:"description"`
}

// RefusedError says why a module cannot be registered or removed.
type RefusedError struct {
	Field   string
	Message string
	// Conflict is set when the cause is another module.
	Conflict bool
}

func (e *RefusedError) Error() string { return e.Message }

// Register asks a module to describe itself, and records it under its kind.
// Registering the same URL again refreshes it; taking a kind over from another
// URL needs replace.
func (c *Catalog) Register(ctx context.Context, r Registration, replace bool) (Registration, error) {
	if len(r.Secret) < shortestSecret {
		return r, &RefusedError{Field: "secret", Message: fmt.Sprintf(
			"a module's secret needs at least %d characters; make one with `openssl rand -hex 32`", shortestSecret)}
	}
	if time.Duration(r.Timeout) > longestTimeout {
		return r, &RefusedError{Field: "timeout", Message: `a call may take 1m at most; a slower module answers "working"`}
	}
	r.URL = strings.TrimRight(r.URL, "/")
	var err error
	if r.Description, err = c.describe(ctx, r); err != nil {
		return r, err
	}
	if _, taken := c.builtIn[r.Description.Kind]; taken {
		return r, &RefusedError{Field: "url", Conflict: true, Message: fmt.Sprintf(
			"the kind %q is built in; the module must call itself something else", r.Description.Kind)}
	}
	return r, c.store(ctx, r, replace)
}

func (c *Catalog) describe(ctx context.Context, r Registration) (stages.Description, error) {
	module, err := remote.New(remote.Options{URL: r.URL, Secret: r.Secret, KeyID: c.options.KeyID, Timeout: time.Duration(r.Timeout)})
	if err != nil {
		return stages.Description{}, &RefusedError{Field: "url", Message: err.Error()}
	}
	defer module.Close()
	description, err := module.Describe(ctx)
	if away, ok := errors.AsType[*failure.Failure](err); ok {
		return description, &RefusedError{Field: "url", Message: away.Detail}
	}
	if err != nil {
		return description, err
	}
	if err := CheckDescription(description); err != nil {
		return description, &RefusedError{Field: "url", Message: "the module's description is wrong: " + err.Error()}
	}
	return description, nil
}

func (c *Catalog) store(ctx context.Context, r Registration, replace bool) error {
	encoded, err := json.Marshal(r)
	if err != nil {
		return fmt.Errorf("encode the registration: %w", err)
	}
	kind := r.Description.Kind
	reply, err := registerScript.Run(ctx, c.options.Redis, []string{modulesKey(c.options.Prefix)},
		kind, r.URL, r.Secret, replace, encoded).StringSlice()
	if err != nil {
		return fmt.Errorf("register module %q: %w", kind, err)
	}
	switch reply[0] {
	case "kind":
		return &RefusedError{Field: "url", Conflict: true, Message: fmt.Sprintf(
			"the kind %q is served by %s; use --replace to move it", kind, reply[1])}
	case "secret":
		return &RefusedError{Field: "secret", Conflict: true, Message: fmt.Sprintf(
			"module %q has the same secret, and could sign calls to this one; give each module its own", reply[1])}
	}
	return nil
}

// Remove forgets a registered module.
func (c *Catalog) Remove(ctx context.Context, kind string) error {
	if _, ok := c.builtIn[kind]; ok {
		return &RefusedError{Field: "kind", Conflict: true, Message: fmt.Sprintf("the kind %q is built in and cannot be removed", kind)}
	}
	removed, err := c.options.Redis.HDel(ctx, modulesKey(c.options.Prefix), kind).Result()
	if err != nil {
		return fmt.Errorf("remove module %q: %w", kind, err)
	}
	if removed == 0 {
		return fmt.Errorf("%w %q", ErrUnknown, kind)
	}
	return nil
}

// Registrations lists the registered modules in order of kind.
func (c *Catalog) Registrations(ctx context.Context) ([]Registration, error) {
	stored, err := c.options.Redis.HVals(ctx, modulesKey(c.options.Prefix)).Result()
	if err != nil {
		return nil, fmt.Errorf("list modules: %w", err)
	}
	all := make([]Registration, len(stored))
	for i, encoded := range stored {
		if err := json.Unmarshal([]byte(encoded), &all[i]); err != nil {
			return nil, fmt.Errorf("decode a module's registration: %w", err)
		}
	}
	slices.SortFunc(all, func(a, b Registration) int { return strings.Compare(a.Description.Kind, b.Description.Kind) })
	return all, nil
}

func (c *Catalog) registration(ctx context.Context, kind string) (Registration, error) {
	var r Registration
	encoded, err := c.options.Redis.HGet(ctx, modulesKey(c.options.Prefix), kind).Bytes()
	if errors.Is(err, redis.Nil) {
		return r, fmt.Errorf("%w %q", ErrUnknown, kind)
	}
	if err == nil {
		err = json.Unmarshal(encoded, &r)
	}
	if err != nil {
		return r, fmt.Errorf("look up module %q: %w", kind, err)
	}
	return r, nil
}
