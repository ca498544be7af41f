package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/registry/query"
	"github.com/usherq/usher/internal/stack/teststack"
)

// tester is what testing.T, testing.B and rapid.T have in common.
type tester interface {
	Helper()
	Fatal(args ...any)
	Context() context.Context
}

var node = Subject{Key: "node-1"}

func newStore(t *testing.T) *Store {
	t.Helper()
	t.Parallel()
	return NewStore(teststack.Redis(t), "{test}:")
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t tester, text string) query.Expr {
	t.Helper()
	expr, err := query.Parse(text)
	must(t, err)
	return expr
}

func set(t tester, store *Store, subject Subject, facts ...Fact) {
	t.Helper()
	_, err := store.Set(t.Context(), subject, facts...)
	must(t, err)
}

func keysOf(t tester, store *Store, text string) []string {
	t.Helper()
	page, err := store.Find(t.Context(), parse(t, text), FindOptions{View: View{All: true}})
	must(t, err)
	var keys []string
	for _, match := range page.Items {
		keys = append(keys, match.Key)
	}
	return keys
}

// backdate makes an entry older, since Redis's clock cannot be moved.
func backdate(t tester, store *Store, subject Subject, path string, by time.Duration) {
	t.Helper()
	id := subject.encode() + " " + path
	record, err := store.client.HGet(t.Context(), store.keys.entries, id).Result()
	must(t, err)
	fields := strings.SplitN(record, " ", 3)
	for i := range 2 {
		if at := decodeTime(fields[i]); !at.IsZero() {
			fields[i] = fmt.Sprint(at.Add(-by).UnixMilli())
		}
	}
	must(t, store.client.HSet(t.Context(), store.keys.entries, id, strings.Join(fields, " ")).Err())
	if fields[1] != "0" {
		must(t, store.client.ZIncrBy(t.Context(), store.keys.expiry, -float64(by.Milliseconds()), id).Err())
	}
}

func TestAPrefixMatchesWholeSegments(t *testing.T) {
	store := newStore(t)
	set(t, store, node, Fact{Path: "address/se/skane/lund"})
	for prefix, want := range map[string]int{
		"address": 1, "address/se": 1, "address/se/skane/lund": 1, "address/%73e": 1,
		"address/s": 0, "address/se/skane/lun": 0, "address/se/skane/lund/centrum": 0, "se": 0,
	} {
		if got := keysOf(t, store, prefix); len(got) != want {
			t.Errorf("%s found %v, want %d keys", prefix, got, want)
		}
	}
}

func TestAnEntryIsStoredOnceWhateverItsDepth(t *testing.T) {
	store := newStore(t)
	size := func() int64 {
		return store.client.HLen(t.Context(), store.keys.entries).Val() + store.client.ZCard(t.Context(), store.keys.index).Val()
	}
	set(t, store, node, Fact{Path: "a"})
	shallow := size()
	set(t, store, node, Fact{Path: "b/c/d/e/f/g/h"})
	if deep := size() - shallow; shallow == 0 || deep != shallow {
		t.Errorf("one segment took %d records and seven took %d", shallow, deep)
	}
}

func TestRemovalAndExpiryLeaveNothingBehind(t *testing.T) {
	store := newStore(t)
	mine := Subject{Owner: "team-a", Key: "k"}
	set(t, store, mine, Fact{Path: "a/n", Value: json.RawMessage("1"), TTL: time.Hour}, Fact{Path: "b", TTL: time.Hour})
	set(t, store, mine, Fact{Path: "a/n", Value: json.RawMessage(`{"lat":1,"lon":2}`)})
	backdate(t, store, mine, "b", 2*time.Hour)
	_, err := store.Remove(t.Context(), mine, "a")
	must(t, err)
	must(t, store.runOnce(t.Context()))
	if left := store.client.Keys(t.Context(), "*").Val(); !slices.Equal(left, []string{store.keys.changes}) {
		t.Errorf("Redis still has %v", left)
	}
}

func TestAMalformedEntryIsRefusedWithItsWholeBatch(t *testing.T) {
	store := newStore(t)
	for want, fact := range map[string]Fact{
		"the path is empty":       {},
		"a segment is empty":      {Path: "address//lund"},
		"write it as %20":         {Path: "site/main hall"},
		"two hexadecimal digits":  {Path: "load/50%"},
		"never relative":          {Path: "a/../b"},
		"too long":                {Path: strings.Repeat("a/", 16) + "a"},
		"two-letter code":         {Path: "address/lund/skane/se"},
		"lower case":              {Path: "address/se/Skane"},
		"the order is owner/":     {Path: "Owner/acme"},
		"KIND is missing":         {Path: "capability"},
		"too many segments":       {Path: "owner/a/b/c/d/e"},
		"Usher itself keeps":      {Path: "nomad/pool/gpu"},
		"is not JSON":             {Path: "a", Value: json.RawMessage("lund")},
		"is not a position":       {Path: "a", Value: json.RawMessage(`{"lat": 113, "lon": 55}`)},
		"the most is 16384":       {Path: "a", Value: json.RawMessage(strings.Repeat("1", 20_000))},
		"time to live of -1s is ": {Path: "a", TTL: -time.Second},
	} {
		_, err := store.Set(t.Context(), node, Fact{Path: "good"}, fact)
		if refusal := new(InvalidError); !errors.As(err, &refusal) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want a refusal with %q", fact.Path, err, want)
		}
	}
	if got := keysOf(t, store, "good"); got != nil {
		t.Errorf("half of a refused batch was written to %v", got)
	}
}

func TestAnOwnerAtItsQuotaCanRenewButNotAdd(t *testing.T) {
	store := newStore(t)
	mine := Subject{Owner: "team-a", Key: "k"}
	set(t, store, mine, Fact{Path: "first"})
	must(t, store.client.HSet(t.Context(), store.keys.usage, "team-a", ownerQuota).Err())

	set(t, store, mine, Fact{Path: "first"})
	must(t, store.Mirror(t.Context(), mine, []string{UsherRoot}, []Fact{{Path: "usher/state/claimed"}}))
	if _, err := store.Set(t.Context(), mine, Fact{Path: "second"}); !errors.Is(err, ErrQuota) {
		t.Fatalf("got %v, want ErrQuota", err)
	}
	_, err := store.Remove(t.Context(), mine, "first")
	must(t, err)
	set(t, store, mine, Fact{Path: "second"})
}

func TestAQueryReturnsMoreThanOneReadOfTheIndexHolds(t *testing.T) {
	store := newStore(t)
	facts := make([]Fact, scanBatch)
	for i := range facts {
		facts[i].Path = fmt.Sprintf("rack/a/%d", i)
	}
	set(t, store, Subject{Key: "many"}, facts...)
	set(t, store, Subject{Key: "last"}, Fact{Path: "rack/b"})
	if got := keysOf(t, store, "rack"); !slices.Equal(got, []string{"last", "many"}) {
		t.Errorf("found %v", got)
	}
}
