// Package webhook posts events to the addresses that operators register. Each
// hook has a cursor in Redis that moves only after a delivery, so an event
// arrives at least once, whichever replica dies.
package webhook

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/queue"
)

// The errors that are the caller's, for errors.Is.
var (
	ErrNotFound = errors.New("there is no webhook")
	ErrSecret   = errors.New("a secret that starts with " + secretPrefix + " must go on in base64")
)

//go:embed progress.lua
var progressSource string

var progressScript = redis.NewScript(progressSource)

// Hook is an address, and the events that it wants.
type Hook struct {
	Name string `json:"name"`
	// ID tells a hook from an earlier one of the same name that was removed.
	ID       string            `json:"id"`
	URL      string            `json:"url"`
	Events   []string          `json:"events"`
	Owner    string            `json:"owner,omitempty"`
	Template string            `json:"template,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Secret   string            `json:"secret,omitempty"`
	// Version rises each time that the hook is added again.
	Version int `json:"version,omitempty"`
}

// Progress is how delivery to one hook is going.
type Progress struct {
	// Cursor is the last event that has been dealt with.
	Cursor          string    `json:"cursor"`
	Delivered       int       `json:"delivered"`
	Dropped         int       `json:"dropped,omitempty"`
	LastDeliveredAt time.Time `json:"last_delivered_at,omitzero"`
	// Error says why the last attempt failed, if it did.
	Error        string    `json:"error,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	// Gone says that the receiver has answered 410, and is called no more.
	Gone bool `json:"gone,omitempty"`
	// RetryAt is the end of the pause that the receiver asked for with Retry-After.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// AnsweredVersion is the version that Gone and RetryAt hold for. Adding the hook again lifts both.
	AnsweredVersion int `json:"answered_version,omitempty"`
}

// Status is a hook and its progress.
type Status struct {
	Hook
	Progress
}

// Options configures Hooks.
type Options struct {
	Redis  redis.UniversalClient
	Prefix string
	Queue  *queue.Queue
	Logger *slog.Logger
	// GiveUpAfter is the age at which an event that a receiver keeps refusing is
	// dropped, to let the later ones through. The default is 24 hours.
	GiveUpAfter time.Duration
}

// Hooks keeps an installation's webhooks, and in Run delivers to them.
type Hooks struct {
	options Options
	keys    keys
	http    *http.Client
}

// New returns Hooks without calling Redis.
func New(options Options) *Hooks {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.GiveUpAfter = cmp.Or(options.GiveUpAfter, 24*time.Hour)
	return &Hooks{options: options, keys: newKeys(options.Prefix), http: &http.Client{
		Timeout:   attemptTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
		// A redirect would turn the POST into a GET, whose success means nothing.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Put adds a hook, which gets the events from now on, or changes one, which
// keeps its place. With no secret given, a hook keeps its own or gets a new one.
func (h *Hooks) Put(ctx context.Context, hook Hook) (Hook, error) {
	if _, err := signingKey(hook.Secret); err != nil {
		return Hook{}, err
	}
	all, err := h.load(ctx)
	if err != nil {
		return Hook{}, err
	}
	now, err := h.options.Queue.LastEvent(ctx)
	if err != nil {
		return Hook{}, err
	}
	old := all[hook.Name]
	hook.ID, hook.Secret = cmp.Or(old.ID, rand.Text()[:12]), cmp.Or(hook.Secret, old.Secret, newSecret())
	if old.ID != "" {
		hook.Version = old.Version + 1
	}
	_, err = h.options.Redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.HSet(ctx, h.keys.hooks, hook.Name, encode(hook))
		pipe.HSetNX(ctx, h.keys.progress, hook.Name, encode(Progress{Cursor: now}))
		return nil
	})
	if err != nil {
		return Hook{}, fmt.Errorf("store webhook: %w", err)
	}
	return hook, nil
}

// Delete removes a hook, with whatever was still to be delivered to it.
func (h *Hooks) Delete(ctx context.Context, name string) error {
	var removed *redis.IntCmd
	_, err := h.options.Redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		removed = pipe.HDel(ctx, h.keys.hooks, name)
		pipe.HDel(ctx, h.keys.progress, name)
		return nil
	})
	if err != nil {
		return fmt.Errorf("remove webhook: %w", err)
	}
	if removed.Val() == 0 {
		return fmt.Errorf("%w %q", ErrNotFound, name)
	}
	return nil
}

// List returns the hooks by name, without their secrets or the passwords in their URLs.
func (h *Hooks) List(ctx context.Context) ([]Status, error) {
	all, err := h.load(ctx)
	list := make([]Status, 0, len(all))
	for _, status := range all {
		status.Secret = ""
		if address, err := url.Parse(status.URL); err == nil {
			status.URL = address.Redacted()
		}
		list = append(list, status)
	}
	slices.SortFunc(list, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return list, err
}

func (h *Hooks) load(ctx context.Context) (map[string]Status, error) {
	var hooks, progress *redis.MapStringStringCmd
	_, err := h.options.Redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		hooks, progress = pipe.HGetAll(ctx, h.keys.hooks), pipe.HGetAll(ctx, h.keys.progress)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read webhooks: %w", err)
	}
	all := map[string]Status{}
	for name, hook := range hooks.Val() {
		var status Status
		err := errors.Join(
			json.Unmarshal([]byte(hook), &status.Hook),
			json.Unmarshal([]byte(cmp.Or(progress.Val()[name], "{}")), &status.Progress))
		if err != nil {
			return nil, fmt.Errorf("read webhook %q: %w", name, err)
		}
		if status.AnsweredVersion != status.Version {
			status.Gone, status.RetryAt = false, time.Time{}
		}
		all[name] = status
	}
	return all, nil
}

// save may fail: the worst that comes of it is a repeat after a takeover.
func (h *Hooks) save(ctx context.Context, status *Status) {
	progressScript.Run(ctx, h.options.Redis, []string{h.keys.hooks, h.keys.progress}, status.Name, status.ID, encode(status.Progress))
}

// encode writes a type that cannot fail to encode.
func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}
