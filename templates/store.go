package templates

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"
)

const cachedTemplates = 256

var (
	//go:embed lua/resolve.lua
	resolveLua    string
	resolveScript = redis.NewScript(resolveLua)
)

// Store keeps templates in Redis. Any error that is none of this package's
// means that Redis could not be used.
type Store struct {
	client redis.UniversalClient
	keys   keys
	cache  *lru.Cache[string, cached]
}

// cached is a loaded template. The digests tell it from another with the same
// pins, pushed after Redis was emptied or restored.
type cached struct {
	template *Template
	digests  string
}

// NewStore returns a store whose keys start with the prefix, which must hold a
// hash tag if Redis is a cluster.
func NewStore(client redis.UniversalClient, prefix string) *Store {
	cache, _ := lru.New[string, cached](cachedTemplates) // fails only for a size below 1
	return &Store{client, keys{prefix}, cache}
}

// resolved is what one reference named.
type resolved struct {
	asked     Ref
	pin       Ref
	digest    string
	retracted bool
	archived  bool
	reason    string
}

func (r resolved) retraction() error {
	return refuse(ErrRetracted, "%s was retracted: %s; see \"usher template log %s\" for another revision", r.pin, r.reason, r.pin.Name)
}

// Resolve returns the template that a new request for "name", "name:7" or
// "name:stable" gets. Once that is cached, it makes one call to Redis.
//
// The error may be ErrNotFound (a malformed reference is also ErrInvalid),
// ErrRetracted (also for a template that is archived), or an *Error if an import has moved to a revision that breaks it.
func (s *Store) Resolve(ctx context.Context, ref string) (*Template, error) {
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	if found[0].archived { // An import that is archived is still used.
		return nil, refuseArchived(found[0].pin.Name, found[0].reason)
	}
	for i, r := range found {
		if r.retracted && i > 0 {
			return nil, fmt.Errorf("%s imports %s, and %w", found[0].pin, r.asked, r.retraction())
		}
		if r.retracted {
			return nil, r.retraction()
		}
	}
	return s.loadResolved(ctx, found)
}

// Inspect is Resolve for a reader: it also returns a retracted revision.
func (s *Store) Inspect(ctx context.Context, ref string) (*Template, error) {
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.loadResolved(ctx, found)
}

// resolve returns the revision that a reference names, which exists, and then
// those of its imports, which may not.
func (s *Store) resolve(ctx context.Context, text string) ([]resolved, error) {
	ref, err := ParseRef(text)
	if err != nil {
		return nil, refuse(errors.Join(ErrNotFound, ErrInvalid), "%s", err)
	}
	reply, err := resolveScript.Run(ctx, s.client, []string{s.keys.names(), s.keys.index("")}, ref.String(), maxImports+1).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("resolve template %s: %w", ref, err)
	}
	var found []resolved
	for ; len(reply) >= 5; reply = reply[5:] {
		asked, _ := ParseRef(reply[0])
		revision, _ := strconv.Atoi(reply[1])
		found = append(found, resolved{asked, Ref{Name: asked.Name, Revision: revision}, reply[2], reply[3] == "retracted", reply[3] == "archived", reply[4]})
	}
	if len(found) == 0 || found[0].pin.Revision == 0 {
		return nil, s.notFound(ctx, ref)
	}
	return found, nil
}

func (s *Store) loadResolved(ctx context.Context, found []resolved) (*Template, error) {
	pins, digests := make([]string, len(found)), ""
	for i, r := range found {
		if r.pin.Revision == 0 {
			return nil, problemAt(lineOf("", 0), "%s imports %s, which no longer exists", found[0].pin, r.asked)
		}
		pins[i], digests = r.pin.String(), digests+r.digest
	}
	key := strings.Join(pins, " ")
	if hit, ok := s.cache.Get(key); ok && hit.digests == digests {
		return hit.template, nil
	}
	return s.loadPins(ctx, key)
}

// Pinned returns the template whose Pins these are, whatever has been tagged
// or retracted since.
func (s *Store) Pinned(ctx context.Context, pins string) (*Template, error) {
	if hit, ok := s.cache.Get(pins); ok {
		return hit.template, nil
	}
	return s.loadPins(ctx, pins)
}

func (s *Store) loadPins(ctx context.Context, pins string) (*Template, error) {
	left, digests := strings.Fields(pins), ""
	next := func(Ref) (Source, int, error) {
		if len(left) == 0 {
			return Source{}, 0, refuse(ErrNotFound, "the pins %q are incomplete", pins)
		}
		pin, err := ParseRef(left[0])
		if err != nil {
			return Source{}, 0, err
		}
		source, sum, err := s.read(ctx, pin)
		left, digests = left[1:], digests+sum
		return source, pin.Revision, err
	}
	source, revision, err := next(Ref{})
	if err != nil {
		return nil, err
	}
	t, err := load(sourceReader{Source: source, stored: true}, revision, next)
	if err != nil {
		return nil, err
	}
	s.cache.Add(pins, cached{t, digests})
	return t, nil
}

// read returns a revision's files and their digest.
func (s *Store) read(ctx context.Context, pin Ref) (Source, string, error) {
	data, err := s.client.HGet(ctx, s.keys.files(pin.Name), strconv.Itoa(pin.Revision)).Bytes()
	if errors.Is(err, redis.Nil) {
		return Source{}, "", s.notFound(ctx, pin)
	}
	source := Source{Name: pin.Name}
	if err == nil {
		err = json.Unmarshal(data, &source.Files)
	}
	if err != nil {
		return Source{}, "", fmt.Errorf("read template %s: %w", pin, err)
	}
	return source, digest(data), nil
}

// Pull returns a revision's files exactly as they were pushed, and its number.
func (s *Store) Pull(ctx context.Context, ref string) (Source, int, error) {
	found, err := s.resolve(ctx, ref)
	if err != nil {
		return Source{}, 0, err
	}
	source, _, err := s.read(ctx, found[0].pin)
	return source, found[0].pin.Revision, err
}

// notFound says which part of a reference does not exist.
func (s *Store) notFound(ctx context.Context, ref Ref) error {
	ix, err := s.readIndex(ctx, ref.Name)
	switch {
	case err != nil:
		return err
	case ref.Tag != "":
		return refuse(ErrNotFound, "template %q has no tag %q; %s", ref.Name, ref.Tag, suggest(ref.Tag, ix.tagNames()))
	}
	return refuse(ErrNotFound, "template %q has no revision %d; the highest is %d", ref.Name, ref.Revision, ix.head)
}
