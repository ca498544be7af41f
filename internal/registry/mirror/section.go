package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
)

// facts is what one key should have.
type facts []registry.Fact

// add appends an entry with one segment for each text. Text that no path can
// hold, being empty or huge, has no entry: it must not cost the key its others.
func (f *facts) add(value any, texts ...string) {
	path, err := query.Path(query.Join(texts...))
	if err != nil {
		return
	}
	fact := registry.Fact{Path: path}
	if encoded, err := json.Marshal(value); err == nil && value != nil && len(encoded) <= registry.MaxValueBytes {
		fact.Value = encoded
	}
	*f = append(*f, fact)
}

func (f facts) equal(other facts) bool {
	return slices.EqualFunc(f, other, func(a, b registry.Fact) bool { return a.Path == b.Path && bytes.Equal(a.Value, b.Value) })
}

// section is the part of the registry that one source fills.
type section struct {
	store *registry.Store
	// roots are the paths that it owns. Each of its keys has an entry under the first.
	roots   []string
	written map[registry.Subject]facts
}

// survey forgets what was written and learns which keys are there, so that a
// sync of any one writes or removes it.
func (s *section) survey(ctx context.Context) error {
	subjects, err := s.store.Subjects(ctx, s.roots[0])
	if err != nil {
		return err
	}
	s.written = make(map[registry.Subject]facts, len(subjects))
	for _, subject := range subjects {
		s.written[subject] = nil
	}
	return nil
}

// sync gives some keys their facts, and removes those that are given none.
func (s *section) sync(ctx context.Context, wanted map[registry.Subject]facts) error {
	for subject, want := range wanted {
		written, exists := s.written[subject]
		if want == nil && !exists || want != nil && written.equal(want) {
			continue
		}
		if err := s.store.Mirror(ctx, subject, s.roots, want); err != nil {
			return err
		}
		if s.written[subject] = want; want == nil {
			delete(s.written, subject)
		}
	}
	return nil
}
