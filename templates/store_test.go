package templates

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/usherq/usher/internal/teststack"
)

func newStore(t *testing.T) *Store {
	t.Helper()
	t.Parallel()
	return NewStore(teststack.Redis(t), "{test}:")
}

// described is a template of one stage that is told apart by its description.
func described(name, description string) Source {
	return named(name, fmt.Sprintf("template %q { description = %q }\nstage \"secret\" \"key\" {}", name, description))
}

func named(name, text string, files ...string) Source {
	source := Source{Name: name, Files: map[string][]byte{mainFile: []byte(text)}}
	for pair := range slices.Chunk(files, 2) {
		source.Files[pair[0]] = []byte(pair[1])
	}
	return source
}

func push(t *testing.T, s *Store, sources ...Source) {
	t.Helper()
	for _, source := range sources {
		if _, err := s.Push(t.Context(), source, PushOptions{Author: "ana"}); err != nil {
			t.Fatal(err)
		}
	}
}

func tag(t *testing.T, s *Store, ref, name string) {
	t.Helper()
	if _, err := s.Tag(t.Context(), ref, name, TagOptions{Author: "bo"}); err != nil {
		t.Fatal(err)
	}
}

func resolve(t *testing.T, s *Store, ref string) *Template {
	t.Helper()
	template, err := s.Resolve(t.Context(), ref)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func equal[T any](t *testing.T, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestConcurrentPushesAreNumberedWithoutAGap(t *testing.T) {
	s := newStore(t)
	numbers, want := make([]int, 20), make([]int, 20)
	var pushes sync.WaitGroup
	for i := range numbers {
		want[i] = i + 1
		pushes.Go(func() {
			revision, err := s.Push(t.Context(), described("shop", "unchanged"), PushOptions{})
			if err != nil {
				t.Error(err)
			}
			numbers[i] = revision.Revision
		})
	}
	pushes.Wait()
	slices.Sort(numbers)
	equal(t, numbers, want)
	equal(t, resolve(t, s, "shop").Pins, "shop:20")
}

func TestIfMatchGuardsAnotherAuthorsEdit(t *testing.T) {
	s := newStore(t)
	for _, step := range []struct {
		expected int
		want     error
	}{{1, ErrConflict}, {0, nil}, {0, ErrConflict}, {1, nil}, {1, ErrConflict}} {
		_, err := s.Push(t.Context(), described("shop", ""), PushOptions{IfMatch: &step.expected})
		if !errors.Is(err, step.want) {
			t.Errorf("If-Match %d: got %v, want %v", step.expected, err, step.want)
		}
	}
	equal(t, resolve(t, s, "shop").Revision, 2)
}

func TestARefusedPushStoresNothing(t *testing.T) {
	s := newStore(t)
	refusal := errors.New("no")
	_, err := s.Push(t.Context(), described("shop", ""), PushOptions{Check: func(context.Context, *Template) error { return refusal }})
	if !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
	if _, err := s.Resolve(t.Context(), "shop"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestTheLogRecordsWhoDidWhatAndWhen(t *testing.T) {
	s := newStore(t)
	push(t, s, described("shop", "one"), described("shop", "two"))
	tag(t, s, "shop:1", "stable")
	tag(t, s, "shop", "stable")
	if _, err := s.Rollback(t.Context(), "shop:1", PushOptions{Author: "cy", Message: "two is \"slow\" – ü/\\"}); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Retract(t.Context(), "shop:2", RetractOptions{Author: "cy", Reason: "slow"}); err != nil {
		t.Fatal(err)
	}
	log, err := s.Log(t.Context(), "shop", 0)
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	equal(t, log, []Entry{
		{Action: ActionTag, Time: now, Author: "cy", Message: "slow", Tag: "stable", Revision: 1, From: 2},
		{Action: ActionRetract, Time: now, Author: "cy", Message: "slow", Revision: 2, Replacement: 1},
		{Action: ActionRollback, Time: now, Author: "cy", Message: "two is \"slow\" – ü/\\", Revision: 3, From: 1},
		{Action: ActionTag, Time: now, Author: "bo", Tag: "stable", Revision: 2, From: 1},
		{Action: ActionTag, Time: now, Author: "bo", Tag: "stable", Revision: 1},
		{Action: ActionPush, Time: now, Author: "ana", Revision: 2},
		{Action: ActionPush, Time: now, Author: "ana", Revision: 1},
	}, cmpopts.EquateApproxTime(10*time.Minute))
	equal(t, resolve(t, s, "shop").Description, "one")

	revisions, err := s.Revisions(t.Context(), "shop")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, revisions, []Revision{
		{Name: "shop", Revision: 3, Author: "cy", Tags: []string{"latest"}},
		{Name: "shop", Revision: 2, Author: "ana", Retracted: "slow"},
		{Name: "shop", Revision: 1, Author: "ana", Tags: []string{"stable"}},
	}, cmpopts.IgnoreFields(Revision{}, "Time", "Message"))
}
