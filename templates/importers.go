package templates

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
)

// Importer is a tagged revision that imports a template.
type Importer struct {
	Name     string   `json:"name"`
	Revision int      `json:"revision"`
	Tags     []string `json:"tags"`
	// Import is the reference, such as "base:stable", and Resolved the revision
	// that it names now.
	Import   string `json:"import"`
	Resolved int    `json:"resolved"`
	// Indirect says that the reference is in another import.
	Indirect bool `json:"indirect,omitempty"`
	// Broken says why a request for the importer would now be refused.
	Broken string `json:"broken,omitempty"`
}

// Importers lists who imports a template, among the revisions that have a tag,
// latest included.
func (s *Store) Importers(ctx context.Context, name string) ([]Importer, error) {
	if _, err := s.readIndex(ctx, name); err != nil {
		return nil, err
	}
	names, err := s.Names(ctx)
	if err != nil {
		return nil, err
	}
	importers := []Importer{}
	for _, other := range names {
		ix, err := s.readIndex(ctx, other)
		if err != nil {
			return nil, err
		}
		for _, revision := range slices.Compact(slices.Sorted(maps.Values(ix.tags))) {
			if other == name || len(ix.imports[revision]) == 0 {
				continue
			}
			found, err := s.importsOf(ctx, ix, revision, name)
			if err != nil {
				return nil, err
			}
			importers = append(importers, found...)
		}
	}
	return importers, nil
}

func (s *Store) importsOf(ctx context.Context, ix index, revision int, name string) ([]Importer, error) {
	pin := Ref{Name: ix.name, Revision: revision}.String()
	found, err := s.resolve(ctx, pin)
	if err != nil {
		return nil, err
	}
	var importers []Importer
	for _, r := range slices.DeleteFunc(found, func(r resolved) bool { return r.asked.Name != name }) {
		importer := Importer{
			Name: ix.name, Revision: revision, Tags: ix.tagsOf(revision),
			Import: r.asked.String(), Resolved: r.pin.Revision,
			Indirect: !slices.Contains(ix.imports[revision], r.asked.String()),
		}
		switch _, err := s.Resolve(ctx, pin); {
		case errors.Is(err, backstage.ErrArchived): // No import is to blame for that.
		case errors.Is(err, ErrRetracted) || errors.As(err, new(*Error)):
			importer.Broken = err.Error()
		case err != nil:
			return nil, err
		}
		importers = append(importers, importer)
	}
	return importers, nil
}
