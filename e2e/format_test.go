package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

var recordFormat = flag.Bool("format.record", false, "write the fixture of the present stored format, if there is none")

// formatFixture is what an installation answered, by path, when its backup was taken.
type formatFixture map[string]any

// elsewhere stands in the fixture for the address of a module and of a webhook's receiver.
const elsewhere = "http://elsewhere.invalid"

// unstable names the fields that depend on the time, on what Nomad says, or on
// how far a webhook's delivery has come.
var unstable = []string{"reason", "eta_seconds", "last_event", "cursor", "delivered", "error", "failing_since", "to", "share", "cpu_mhz_seconds", "memory_mb_seconds"}

// A fixture is never edited. A release that stores anything differently has a
// new format, adds its fixture, and must still pass on all the others.
func TestEveryStoredFormatStillOpens(t *testing.T) {
	t.Parallel()
	if *recordFormat {
		writeFormatFixture(t, filepath.Join("testdata", fmt.Sprint("format-", queue.Format)))
	}
	for format := 1; format <= queue.Format; format++ {
		openFormatFixture(t, filepath.Join("testdata", fmt.Sprint("format-", format)))
	}
}

func openFormatFixture(t *testing.T, dir string) {
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	load := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), elsewhere, receiver.URL)
	}
	var answers formatFixture
	if err := json.Unmarshal([]byte(load("answers.json")), &answers); err != nil {
		t.Fatal(err)
	}

	// While Nomad is away, nothing moves.
	nomad := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	nomad.Down()
	u := startUsher(t, usherOptions{Name: "fixture", Replicas: -1, Redis: urlOfRedis(teststack.Redis(t)), Nomad: nomad.URL})
	u.MustCLI("restore", filepath.Join(writeFiles(t, map[string]string{"backup": load("backup.jsonl")}), "backup"))
	replica := u.AddReplica("--gateway-listen", teststack.Ports(t).Addr(0))
	// In this order the audit log is read before the reveals add to it.
	for _, path := range slices.Sorted(maps.Keys(answers)) {
		var is any
		u.Call(http.MethodGet, path, nil).OK().Into(&is)
		for _, loss := range lostFrom(answers[path], is, path) {
			t.Errorf("%s: %s", dir, loss)
		}
	}

	// Once it is back, every worker can go on from its record.
	nomad.Up()
	u.MustCLI("queue", "resume", "paused")
	u.Await("paused", "claimed")
	if r := u.Await("claimed", "failed"); r.Failure.Reason != "job_stopped" {
		t.Errorf("a request whose job is gone ended as %s", r)
	}
	var all struct{ Items []request }
	u.Call(http.MethodGet, "/job", nil).OK().Into(&all)
	for _, r := range all.Items {
		u.Call(http.MethodDelete, "/job/"+r.ID+"?force=true", nil).OK()
		u.AwaitThat(r.ID, "end", request.Ended)
	}
	if log := replica.Log(); strings.Contains(log, "level=ERROR") {
		t.Errorf("%s: %s", dir, log)
	}
}

// lostFrom lists what an old answer had and a new one lacks. The new may have more.
func lostFrom(was, is any, path string) (losses []string) {
	switch was := was.(type) {
	case map[string]any:
		now, _ := is.(map[string]any)
		for name, value := range was {
			if !slices.Contains(unstable, name) {
				losses = append(losses, lostFrom(value, now[name], path+" "+name)...)
			}
		}
	case []any:
		now, _ := is.([]any)
		for i, item := range was {
			if !slices.ContainsFunc(now, func(other any) bool { return len(lostFrom(item, other, "")) == 0 }) {
				losses = append(losses, fmt.Sprintf("%s has lost its item %d, %v; it has %v", path, i, item, now))
			}
		}
	default:
		if !reflect.DeepEqual(was, is) {
			losses = append(losses, fmt.Sprintf("%s was %v and is %v", path, was, is))
		}
	}
	return losses
}

func TestNewerStoredFormatIsRefused(t *testing.T) {
	t.Parallel()
	store := teststack.Redis(t)
	u := startUsher(t, usherOptions{Replicas: -1, Redis: urlOfRedis(store)})
	if err := store.HSet(t.Context(), "{"+u.Name+"}:meta", "format", queue.Format+1).Err(); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"backup", filepath.Join(t.TempDir(), "backup")}} {
		result := u.CLI(args...)
		if wantMention(t, result.Stderr, "newer Usher"); result.Code == 0 {
			t.Errorf("usher %s succeeded", args[0])
		}
	}
}
