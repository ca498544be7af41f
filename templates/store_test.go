package templates

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/usherq/usher/internal/stack/teststack"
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

func TestTagsFollowTheRules(t *testing.T) {
	s := newStore(t)
	push(t, s, described("shop", "one"), described("shop", "two"))
	for _, name := range []string{"stable", "v1.2-rc_3", "_x", ".x", "-x", "Latest", strings.Repeat("t", 128)} {
		tag(t, s, "shop:1", name)
		equal(t, resolve(t, s, "shop:"+name).Revision, 1)
	}
	for _, name := range []string{"latest", "", "1st", "7", "é", "a b", "a:b", "a/b", "a\n", strings.Repeat("t", 129)} {
		if _, err := s.Tag(t.Context(), "shop:1", name, TagOptions{}); !errors.Is(err, ErrInvalid) {
			t.Errorf("tag %q: got %v", name, err)
		}
	}
	equal(t, resolve(t, s, "shop:latest").Revision, 2)
	if _, err := s.Untag(t.Context(), "shop", "stable", TagOptions{}); err != nil {
		t.Fatal(err)
	}
	_, err := s.Resolve(t.Context(), "shop:stable")
	says(t, err, `no tag "stable"`)
}

func TestAWrongReferenceSaysWhichPartIsWrong(t *testing.T) {
	s := newStore(t)
	push(t, s, described("shop", ""))
	tag(t, s, "shop", "stable")
	for ref, want := range map[string]string{
		"shpo":       `did you mean "shop"?`,
		"shop:stabl": `did you mean "stable"?`,
		"shop:2":     "the highest is 1",
		"shop:0":     "neither a revision nor a tag",
		"shop:1:log": "neither a revision nor a tag",
		"":           "not a template name",
	} {
		_, err := s.Resolve(t.Context(), ref)
		if says(t, err, want); !errors.Is(err, ErrNotFound) {
			t.Errorf("%q: %v is not ErrNotFound", ref, err)
		}
	}
}

func TestRetractionRefusesNewRequestsAndKeepsPinnedOnes(t *testing.T) {
	s := newStore(t)
	push(t, s, described("shop", "one"), described("shop", "two"), described("shop", "three"))
	tag(t, s, "shop:3", "stable")
	pins := resolve(t, s, "shop:stable").Pins
	retract := func(ref string, replacement int) error {
		_, err := s.Retract(t.Context(), ref, RetractOptions{Reason: "it leaks", Replacement: replacement})
		return err
	}
	says(t, retract("shop:3", 3), "cannot replace")
	says(t, retract("shop:3", 9), "cannot replace")
	equal(t, retract("shop:3", 1), nil)
	equal(t, []int{resolve(t, s, "shop").Revision, resolve(t, s, "shop:stable").Revision}, []int{1, 1})

	_, err := s.Resolve(t.Context(), "shop:3")
	if says(t, err, "shop:3", "it leaks"); !errors.Is(err, ErrRetracted) {
		t.Errorf("%v is not ErrRetracted", err)
	}
	_, err = s.Tag(t.Context(), "shop:3", "next", TagOptions{})
	says(t, err, "retracted")
	_, err = s.Rollback(t.Context(), "shop:3", PushOptions{})
	says(t, err, "it leaks")
	pinned, err := NewStore(s.client, "{test}:").Pinned(t.Context(), pins)
	if err != nil || pinned.Description != "three" {
		t.Errorf("got %v, %v", pinned, err)
	}

	equal(t, retract("shop:1", 0), nil)
	equal(t, resolve(t, s, "shop:stable").Revision, 2)
	equal(t, retract("shop:2", 0), nil)
	_, err = s.Resolve(t.Context(), "shop")
	says(t, err, "it leaks")
	push(t, s, described("shop", "four"))
	equal(t, resolve(t, s, "shop").Revision, 4)
}

func TestPullReturnsTheBytesThatWerePushed(t *testing.T) {
	s := newStore(t)
	source := named("shop", "\ufeffstage \"secret\" \"key\" {}\r\n", "logo.png", "\x89PNG\x00\xff", "é f/empty", "")
	push(t, s, source)
	pulled, revision, err := s.Pull(t.Context(), "shop")
	equal(t, err, nil)
	equal(t, pulled, source)
	equal(t, revision, 1)
}

func TestResolveNoticesThatRedisWasEmptied(t *testing.T) {
	s := newStore(t)
	push(t, s, described("shop", "before"))
	equal(t, resolve(t, s, "shop").Description, "before")
	equal(t, s.client.FlushAll(t.Context()).Err(), nil)
	push(t, s, described("shop", "after"))
	equal(t, resolve(t, s, "shop").Description, "after")
}

func TestDiffIgnoresHowAFileWasSaved(t *testing.T) {
	before := loose("a", "one\ntwo\n", "same", "x\n", "gone", "bye\n", "image", "\x89\x01")
	after := loose("a", "one\r\n2\r\n", "same", "\ufeffx", "image", "\x89\x02")
	equal(t, Diff("s:1", before, "s:2", after), `--- s:1/a
+++ s:2/a
@@ -1,2 +1,2 @@
 one
-two
+2
--- s:1/gone
+++ /dev/null
@@ -1 +0,0 @@
-bye
Binary files s:1/image and s:2/image differ
`)
}
