package collect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/store/bucket"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/jobs"
)

const secret = "hunter2hunter2"

// folders has, by allocation, what Nomad would find on its node. Entries are listed as Nomad lists them.
type folders map[string]fstest.MapFS

func (f folders) List(_ context.Context, alloc *jobs.Allocation, path string) (listed []*api.AllocFileInfo, _ error) {
	entries, err := f[alloc.ID].ReadDir(path)
	for _, entry := range entries {
		info, _ := entry.Info()
		listed = append(listed, &api.AllocFileInfo{Name: info.Name(), IsDir: info.IsDir(), Size: info.Size(), FileMode: info.Mode().String()})
	}
	return listed, err
}

func (f folders) Read(_ context.Context, alloc *jobs.Allocation, path string, offset, size int64) ([]byte, error) {
	return slices.Clone(f[alloc.ID][path].Data[offset : offset+size]), nil
}

func written(files map[string]string) fstest.MapFS {
	folder := fstest.MapFS{"alloc/logs": {Mode: fs.ModeDir}, "alloc/tmp": {Mode: fs.ModeDir}}
	for name, text := range files {
		folder["alloc/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	return folder
}

func collectFrom(t *testing.T, limits Limits, disks ...fstest.MapFS) (decide.Haul, *kept.Store) {
	t.Helper()
	objects, _ := bucket.Open(t.TempDir(), "t")
	store, all := kept.New(objects, slog.New(slog.DiscardHandler)), folders{}
	var allocs []*jobs.Allocation
	for i, disk := range disks {
		stub := api.AllocationListStub{ID: fmt.Sprint("a", i), Name: fmt.Sprintf("job.g[%d]", i), TaskGroup: "g", TaskStates: map[string]*api.TaskState{"t": {}}}
		all[stub.ID], allocs = disk, append(allocs, &jobs.Allocation{AllocationListStub: stub})
	}
	errand := decide.Errand{
		Collection: decide.Collection{Stage: "s", Allocations: slices.Collect(maps.Keys(all)), Result: true, Files: true, Awaited: true},
		Holder:     "r", Order: "1-1", Seed: "seed", Secrets: []string{secret, "pin"},
	}
	find := func(context.Context, string, string, []string) ([]*jobs.Allocation, error) { return allocs, nil }
	return New(all, store, limits).Collect(t.Context(), errand, find), store
}

func readFile(t *testing.T, store *kept.Store, handle kept.Handle, name string) string {
	t.Helper()
	_, body, err := store.OpenFile(t.Context(), handle, name)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	defer body.Close()
	text, _ := io.ReadAll(body)
	return string(text)
}

func TestAResultIsReadAsItIsSavedOrRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		`{"id": 9007199254740993}`:  `{"id":9007199254740993}`,
		"\xef\xbb\xbf[1]\r\n":       "[1]",
		"\xff\xfe[\x001\x00]\x00":   "[1]",
		" \n":                       "null",
		"{\n  \"loss\": NaN}":       "is not JSON: line 2, column 11",
		"1\n2\n":                    "is not JSON: line 2, column 1",
		`{"a": `:                    "unexpected end",
		strings.Repeat("1", 70_000): "has 70000 bytes, over the 65536 that --result-bytes allows",
		strings.Repeat("[", 40) + "1" + strings.Repeat("]", 40): "nested more than 32 deep",
	} {
		haul, _ := collectFrom(t, Defaults, written(map[string]string{"usher-result.json": text}))
		value, _ := json.Marshal(haul.Result)
		if got := cmp.Or(haul.Invalid, string(value)); !haul.ResultRead || !strings.Contains(got, want) {
			t.Errorf("%.30q gives %s, want %s", text, got, want)
		}
	}
}

func TestSeveralAllocationsGiveAListAndAFolderEach(t *testing.T) {
	haul, store := collectFrom(t, Defaults, written(map[string]string{"tmp/out": "first"}), written(map[string]string{"usher-result.json": "true", "tmp/out": "second"}))
	if got := fmt.Sprint(haul.Result, " ", readFile(t, store, haul.Files, "g-0/out"), " ", readFile(t, store, haul.Files, "g-1/out")); got != "[<nil> true] first second" {
		t.Errorf("the stage has %s", got)
	}
}

func TestASecretIsOverwrittenWhereverAChunkEnds(t *testing.T) {
	for _, at := range []int{0, chunkSize - len(secret), chunkSize - len(secret) - 3, chunkSize - 5, chunkSize} {
		text := strings.Repeat("\x00", at) + secret + " pin"
		haul, store := collectFrom(t, Defaults, written(map[string]string{"tmp/" + secret: text, "tmp/z": "after"}))
		stars := strings.Repeat("*", len(secret))
		if got := readFile(t, store, haul.Files, stars); got != strings.Replace(text, secret, stars, 1) || readFile(t, store, haul.Files, "z") != "after" {
			t.Errorf("with the secret at %d, the file ends in %q", at, got[at:])
		}
		if notes := strings.Join(haul.Notes, ""); !strings.Contains(notes, "overwritten") || strings.Contains(notes, secret) {
			t.Errorf("the notes are %q", notes)
		}
	}
}

func TestFilesOverALimitAreLostAtOnceAndTheResultIsNot(t *testing.T) {
	many := map[string]string{"usher-result.json": "1"}
	for i := range mostEntries + 1 {
		many[fmt.Sprint("tmp/", i)] = ""
	}
	limits := Defaults
	limits.Files = 5
	for want, files := range map[string]map[string]string{"more than 4000 files": many, "--files-bytes": {"usher-result.json": "1", "tmp/a": "123", "tmp/b/c": "456"}} {
		if haul, _ := collectFrom(t, limits, written(files)); !strings.Contains(haul.Files.WhyLost(), want) || haul.Patience != 0 || haul.Result == nil {
			t.Errorf("got %+v, want %s", haul, want)
		}
	}
}

func TestALongLogKeepsItsEndAndNoPartOfASecret(t *testing.T) {
	limits := Defaults
	limits.Log = 40
	haul, _ := collectFrom(t, limits, written(map[string]string{
		"logs/t.stdout.9": "first\nkey " + secret + "\n", "logs/t.stdout.10": "again " + secret + "\nthe last\n", "logs/t.stderr.0": "oops",
	}))
	want := []string{"[usher: earlier lines are missing: --log-bytes keeps the last 40 bytes]", "again (sensitive)", "the last", "oops"}
	if !slices.Equal(haul.Logs, want) {
		t.Errorf("the last lines are %q", haul.Logs)
	}
}
