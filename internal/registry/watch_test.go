package registry

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func run(t *testing.T, store *Store) {
	var running sync.WaitGroup
	running.Go(func() { store.Run(t.Context(), slog.New(slog.DiscardHandler)) })
	t.Cleanup(running.Wait)
}

func watch(t *testing.T, store *Store, options WatchOptions) *Watch {
	t.Helper()
	w, err := store.Watch(t.Context(), options)
	must(t, err)
	return w
}

func expectChanges(t *testing.T, w *Watch, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	for len(got) < len(want) {
		changes, err := w.Next(ctx)
		must(t, err)
		for _, change := range changes {
			if change.Entry != nil {
				change.Type += " " + change.Entry.Path
			}
			got = append(got, change.Type)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("changes (-want +got):\n%s", diff)
	}
}

func TestAWatchOnAnotherReplicaSeesEveryChangeUnderItsPrefix(t *testing.T) {
	writer := newStore(t)
	reader := NewStore(writer.client, "{test}:")
	run(t, reader)
	set(t, writer, node, Fact{Path: "site/before"})
	w := watch(t, reader, WatchOptions{Prefix: "site"})

	set(t, writer, node, Fact{Path: "site/a"}, Fact{Path: "sites"})
	set(t, writer, node, Fact{Path: "site/a"})
	set(t, writer, node, Fact{Path: "site/a", Value: json.RawMessage("1")})
	_, err := writer.Remove(t.Context(), node, "site/a")
	must(t, err)
	set(t, writer, node, Fact{Path: "site/b", TTL: 20 * time.Millisecond})
	expectChanges(t, w, "set site/a", "renewed site/a", "set site/a", "removed site/a", "set site/b", "expired site/b")
}

func TestAnExpiryIsReportedBeforeTheEntryThatReplacesIt(t *testing.T) {
	store := newStore(t)
	set(t, store, node, Fact{Path: "a", TTL: time.Hour})
	backdate(t, store, node, "a", 2*time.Hour)
	w := watch(t, store, WatchOptions{})
	set(t, store, node, Fact{Path: "a"})
	expectChanges(t, w, "expired a", "set a")
}

func TestAWatchShowsNoOtherOwnersChanges(t *testing.T) {
	store := newStore(t)
	w := watch(t, store, WatchOptions{View: View{Owner: "team-a"}})
	for range watchBatch + 1 {
		set(t, store, Subject{Owner: "team-b", Key: "k"}, Fact{Path: "theirs"})
	}
	set(t, store, Subject{Owner: "team-a", Key: "k"}, Fact{Path: "mine"})
	set(t, store, node, Fact{Path: "shared"})
	expectChanges(t, w, "set mine", "set shared")
}

func TestAWatchResumesOrSaysThatItCannot(t *testing.T) {
	store := newStore(t)
	set(t, store, node, Fact{Path: "a"}, Fact{Path: "b"}, Fact{Path: "c"})
	expectChanges(t, watch(t, store, WatchOptions{After: new(int64(1))}), "set b", "set c")

	must(t, store.client.XTrimMaxLen(t.Context(), store.keys.changes, 1).Err())
	w := watch(t, store, WatchOptions{After: new(int64(1))})
	expectChanges(t, w, "reset")

	must(t, store.client.FlushAll(t.Context()).Err())
	expectChanges(t, w, "reset")
	set(t, store, node, Fact{Path: "d"})
	expectChanges(t, w, "set d")
}

func TestMirroringChangesOnlyWhatDiffersUnderItsRoots(t *testing.T) {
	store := newStore(t)
	roots := []string{NomadRoot}
	set(t, store, node, Fact{Path: "address/se"})
	must(t, store.Mirror(t.Context(), node, roots, []Fact{{Path: "nomad/class/a"}, {Path: "nomad/pool/p"}}))
	w := watch(t, store, WatchOptions{})
	must(t, store.Mirror(t.Context(), node, roots, []Fact{{Path: "nomad/class/b"}, {Path: "nomad/pool/p"}}))
	expectChanges(t, w, "removed nomad/class/a", "set nomad/class/b")
}

func TestMirroringLeavesWhatAnOwnerWroteUnderItsRoots(t *testing.T) {
	store := newStore(t)
	mine := Subject{Owner: "team-a", Key: "k"}
	set(t, store, mine, Fact{Path: "owner/team-a/research"})
	w := watch(t, store, WatchOptions{View: View{All: true}})
	must(t, store.Mirror(t.Context(), mine, []string{"owner"}, []Fact{{Path: "owner/team-a"}}))
	expectChanges(t, w, "set owner/team-a")
}
