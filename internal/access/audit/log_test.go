package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

const prefix = "{test}:"

func targets(t *testing.T, log *Log, q Query) []string {
	t.Helper()
	var all []string
	for {
		page, err := log.List(t.Context(), q)
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range page.Items {
			all = append(all, entry.Target)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			return all
		}
	}
}

func TestPagesGiveEveryEntryOnce(t *testing.T) {
	log := New(teststack.Redis(t), prefix, Options{})
	var want []string
	for i := range 50 {
		want = append(want, fmt.Sprintf("/job/%02d", i))
		log.Record(t.Context(), Entry{Who: "ana", Target: want[i], Routine: i%3 != 0})
	}
	got := targets(t, log, Query{Limit: 7})
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestRoutineEntriesCannotPushOutAnOperators(t *testing.T) {
	log := New(teststack.Redis(t), prefix, Options{Keep: 100})
	log.Record(t.Context(), Entry{Who: "root", Action: "issue-token", Target: "/tokens"})
	for range 3000 {
		log.Record(t.Context(), Entry{Who: "ana", Target: "/job", Routine: true})
	}
	if got := targets(t, log, Query{Who: "root"}); !slices.Equal(got, []string{"/tokens"}) {
		t.Errorf("got %v", got)
	}
	if kept := len(targets(t, log, Query{})); kept < 100 || kept > 300 {
		t.Errorf("%d entries are kept, want about 100", kept)
	}
}

func TestAFilterFindsAnEntryBeyondOneScan(t *testing.T) {
	log := New(teststack.Redis(t), prefix, Options{})
	for i := range 2*scanSize + 1 {
		log.Record(t.Context(), Entry{Target: fmt.Sprintf("/job/n%dn", i), Routine: true})
	}
	if got := targets(t, log, Query{Target: "n0n"}); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestAnEntryThatRedisRefusesIsWrittenLater(t *testing.T) {
	client := teststack.Redis(t)
	log := New(client, prefix, Options{})
	client.ConfigSet(t.Context(), "maxmemory", "1")
	log.Record(t.Context(), Entry{Target: "/tokens"})
	if n := client.Exists(t.Context(), log.streams[rare]).Val(); n != 0 {
		t.Fatal("Redis took the entry though it is full")
	}
	client.ConfigSet(t.Context(), "maxmemory", "0")
	if got := targets(t, log, Query{}); !slices.Equal(got, []string{"/tokens"}) {
		t.Errorf("got %v", got)
	}
}

func TestShutdownWritesWhatIsLeftAndLongTextIsCut(t *testing.T) {
	client := teststack.Redis(t)
	log := New(client, prefix, Options{})
	log.Record(t.Context(), Entry{Target: strings.Repeat("x", 1<<20), Routine: true})
	log.Close()
	if got := targets(t, New(client, prefix, Options{}), Query{}); len(got) != 1 || len(got[0]) > 2*maxText {
		t.Errorf("another replica reads %d entries, want one short one", len(got))
	}
}

func TestABadCursorIsRefused(t *testing.T) {
	if _, err := New(nil, prefix, Options{}).List(t.Context(), Query{Cursor: "1-1"}); !errors.Is(err, ErrCursor) {
		t.Errorf("got %v", err)
	}
}

func TestAFullRedisIsNotSentTheWholeBacklogForEachEntry(t *testing.T) {
	client := teststack.Redis(t)
	log := New(client, prefix, Options{})
	const backlog = 3 * longestBatch
	for range backlog {
		log.Record(t.Context(), Entry{Target: "/job", Routine: true})
	}
	client.ConfigSet(t.Context(), "maxmemory", "1")
	log.Record(t.Context(), Entry{Target: "/queue/pause"})
	if refused := client.InfoMap(t.Context(), "errorstats").Item("Errorstats", "errorstat_OOM"); refused != fmt.Sprint("count=", longestBatch) {
		t.Errorf("Redis refused %s", refused)
	}
	client.ConfigSet(t.Context(), "maxmemory", "0")
	if got := targets(t, log, Query{}); len(got) != backlog+1 {
		t.Errorf("%d entries were written in the end", len(got))
	}
}
