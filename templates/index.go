package templates

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// index is a template's hash of the same name; see keys.
type index struct {
	name string
	head int
	tags map[string]int
	// imports has an entry for every revision.
	imports   map[int][]string
	retracted map[int]string
}

func (s *Store) readIndex(ctx context.Context, name string) (index, error) {
	if err := checkName(name); err != nil {
		return index{}, refuse(errors.Join(ErrNotFound, ErrInvalid), "%s", err)
	}
	fields, err := s.client.HGetAll(ctx, s.keys.index(name)).Result()
	if err != nil {
		return index{}, fmt.Errorf("read template %s: %w", name, err)
	}
	if len(fields) == 0 {
		return index{}, s.unknownTemplate(ctx, name)
	}
	ix := index{name: name, tags: map[string]int{}, imports: map[int][]string{}, retracted: map[int]string{}}
	for field, text := range fields {
		kind, key, _ := strings.Cut(field, ":")
		revision, _ := strconv.Atoi(key)
		switch kind {
		case "head":
			ix.head, _ = strconv.Atoi(text)
		case "tag":
			ix.tags[key], _ = strconv.Atoi(text)
		case "revision":
			ix.imports[revision] = strings.Split(text, " ")[1:]
		case "retracted":
			ix.retracted[revision] = text
		}
	}
	return ix, nil
}

func (s *Store) unknownTemplate(ctx context.Context, name string) error {
	names, err := s.Names(ctx)
	if err != nil {
		return err
	}
	if near := nearest(name, names); near != "" {
		return refuse(ErrNotFound, "unknown template %q; did you mean %q?", name, near)
	}
	return refuse(ErrNotFound, "unknown template %q; \"usher template list\" shows those that have been pushed", name)
}

func (ix index) tagNames() []string { return slices.Sorted(maps.Keys(ix.tags)) }

func (ix index) tagsOf(revision int) []string {
	return slices.DeleteFunc(ix.tagNames(), func(tag string) bool { return ix.tags[tag] != revision })
}

// Names returns the names of all templates, sorted.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	names, err := s.client.SMembers(ctx, s.keys.names()).Result()
	if err != nil {
		return nil, fmt.Errorf("list templates: %w", err)
	}
	slices.Sort(names)
	return names, nil
}

// Summary describes a template by its latest revision.
type Summary struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Revision is the latest. Head is the highest, which differs once that has
	// been retracted, and is what IfMatch is compared with.
	Revision int            `json:"revision"`
	Head     int            `json:"head"`
	Tags     map[string]int `json:"tags"`
	// Unavailable says why a request for the template would be refused.
	Unavailable string `json:"unavailable,omitempty"`
}

// Summary describes one template.
func (s *Store) Summary(ctx context.Context, name string) (Summary, error) {
	ix, err := s.readIndex(ctx, name)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Name: name, Revision: ix.tags[Latest], Head: ix.head, Tags: ix.tags}
	switch t, err := s.Resolve(ctx, name); {
	case errors.Is(err, ErrRetracted) || errors.As(err, new(*Error)):
		summary.Unavailable = err.Error()
	case err != nil:
		return Summary{}, err
	default:
		if summary.Description = t.Description; len(t.Stages) == 0 {
			summary.Unavailable = "it has no stages, and can only be imported"
		}
	}
	return summary, nil
}

// List describes every template, in order of name.
func (s *Store) List(ctx context.Context) ([]Summary, error) {
	names, err := s.Names(ctx)
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(names))
	for i, name := range names {
		if summaries[i], err = s.Summary(ctx, name); err != nil {
			return nil, err
		}
	}
	return summaries, nil
}
