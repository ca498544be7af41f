// Package kinds holds the built-in kinds of stage, and the catalog in which
// they stand beside the modules that operators register.
package kinds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// ErrUnknown says that a kind is neither built in nor registered.
var ErrUnknown = errors.New("unknown kind of stage")

// Unregistered is what ErrUnknown means to a request: it waits for the module.
func Unregistered(kind string) *failure.Failure {
	return failure.New(failure.ModuleAway, "no module is registered for the kind %q; an operator adds one with usher module add", kind)
}

// Options configures a Catalog.
type Options struct {
	Redis  redis.UniversalClient
	Prefix string
	// BuiltIn holds the modules that run inside Usher.
	BuiltIn []stages.Module
	// KeyID names the current key of the ring, with which calls are signed.
	KeyID func(context.Context) (string, error)
	// WaitingList gives the counts that calls to registered modules carry.
	WaitingList func(context.Context) stages.WaitingList
}

// Catalog finds the module for a kind. Registrations live in Redis and are read
// on each look-up, so every replica sees one at once.
type Catalog struct {
	options Options
	builtIn map[string]entry

	mu      sync.Mutex
	remotes map[string]connection
}

type entry struct {
	module      stages.Module
	description stages.Description
}

// New returns a catalog. It does not call Redis.
func New(ctx context.Context, options Options) (*Catalog, error) {
	c := &Catalog{options: options, builtIn: map[string]entry{}, remotes: map[string]connection{}}
	for _, module := range options.BuiltIn {
		description, err := module.Describe(ctx)
		if err == nil {
			err = CheckDescription(description)
		}
		if err != nil {
			return nil, fmt.Errorf("describe the built-in kind %T: %w", module, err)
		}
		if module, err = withSchema(module, description); err != nil {
			return nil, err
		}
		c.builtIn[description.Kind] = entry{module, description}
	}
	return c, nil
}

// Module returns a kind's module and its description, without calling it.
func (c *Catalog) Module(ctx context.Context, kind string) (stages.Module, stages.Description, error) {
	if found, ok := c.builtIn[kind]; ok {
		return found.module, found.description, nil
	}
	registered, err := c.registration(ctx, kind)
	if err != nil {
		return nil, stages.Description{}, err
	}
	module, err := c.connect(registered)
	if err != nil {
		return nil, stages.Description{}, err
	}
	return module, registered.Description, nil
}

// ReadOnly reports whether no call to a kind changes anything. That is so of a job, which is only rendered.
func ReadOnly(kind string) bool { return kind == "job" }

// List describes every kind, in order of name.
func (c *Catalog) List(ctx context.Context) ([]stages.Description, error) {
	registered, err := c.Registrations(ctx)
	if err != nil {
		return nil, err
	}
	var all []stages.Description
	for _, found := range c.builtIn {
		all = append(all, found.description)
	}
	for _, found := range registered {
		all = append(all, found.Description)
	}
	slices.SortFunc(all, func(a, b stages.Description) int { return strings.Compare(a.Kind, b.Kind) })
	return all, nil
}
