package kept

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/store/bucket"
	"github.com/usherq/usher/queue"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(address, installation string) *Store {
	return New(must(bucket.Open(address, installation)), slog.New(slog.DiscardHandler))
}

func TestAFolderAndS3KeepTheSame(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", devstack.S3AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", devstack.S3SecretKey)
	_, s3 := teststack.S3(t)
	for name, address := range map[string]string{"folder": t.TempDir(), "s3": s3} {
		t.Run(name+"/files", func(t *testing.T) { tryFiles(t, open(address, "files")) })
		t.Run(name+"/logs", func(t *testing.T) { tryLogs(t, open(address, "logs")) })
		t.Run(name+"/sweep", func(t *testing.T) { trySweep(t, open(address, "sweep")) })
		t.Run(name+"/replicas", func(t *testing.T) { tryReplicas(t, address) })
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	refused := open(s3, "files")
	if err := refused.PutLog(t.Context(), Log{Holder: "r"}, "text"); !errors.Is(err, ErrStore) || refused.Failing() == 0 {
		t.Errorf("with the wrong key, a write gives %v", err)
	}
}

func tryFiles(t *testing.T, s *Store) {
	ctx, large := t.Context(), strings.Repeat("0123456789", 2_000_000)
	contents := []string{"#!/bin/sh", large, "odd", ""}
	files := []File{{"run", 9, true}, {"a/large", int64(len(large)), false}, {"a/50% ?#é &.txt", 3, false}, {"empty", 0, false}}
	handle := must(s.PutFiles(ctx, "r", "seed", files, strings.NewReader(strings.Join(contents, ""))))
	if got := must(s.Files(ctx, handle)); !slices.Equal(got, files) {
		t.Errorf("the files are %v", got)
	}
	for i, file := range files {
		_, body, err := s.OpenFile(ctx, handle, file.Path)
		if err != nil || string(must(io.ReadAll(body))) != contents[i] || body.Close() != nil {
			t.Errorf("%s is not as it was written: %v", file.Path, err)
		}
	}
	if _, _, err := s.OpenFile(ctx, handle, "../r/run"); !errors.Is(err, ErrNoFile) {
		t.Errorf("a path that is not listed gives %v", err)
	}

	var packed bytes.Buffer
	must(0, s.WriteTar(ctx, &packed, must(Layout(map[string]any{"runs": []any{map[string]any{}, string(handle)}}))))
	var got []string
	for archive := tar.NewReader(&packed); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		got = append(got, fmt.Sprintf("%s %o %d", header.Name, header.Mode, must(io.Copy(io.Discard, archive))))
	}
	if want := []string{"runs/ 755 0", "runs/0/ 755 0", "runs/1/ 755 0", "runs/1/run 755 9", "runs/1/a/large 644 20000000", "runs/1/a/50% ?#é &.txt 644 3", "runs/1/empty 644 0"}; !slices.Equal(got, want) {
		t.Errorf("the archive has %q", got)
	}

	// A node that fails halfway leaves no object, and is not held against the store.
	cut := errors.New("the node went away")
	broken, err := s.PutFiles(ctx, "r", "other", files[:1], io.MultiReader(strings.NewReader("#!"), iotest.ErrReader(cut)))
	if _, gone := s.Files(ctx, broken); !errors.Is(err, cut) || errors.Is(err, ErrStore) || s.Failing() > 0 || !errors.Is(gone, ErrGone) {
		t.Errorf("a write that was cut off gives %v, and then a read %v", err, gone)
	}
}

func tryLogs(t *testing.T, s *Store) {
	ctx := t.Context()
	for i, stage := range []string{"web", "größe", "web", "web"} {
		log := Log{Holder: "r", Order: fmt.Sprint("1-", i), Stage: stage, Allocation: fmt.Sprint("a-", i), Change: strings.Repeat("c", i%2), Task: "a/b c.d", Stream: "stdout"}
		must(0, s.PutLog(ctx, log, fmt.Sprintf("run %d\r\n\n\xffend", i)))
	}
	must(0, s.TrimLogs(ctx, "r", "web", 2))
	var got []string
	for _, log := range must(s.Logs(ctx, "r")) {
		var lines []string
		must(0, s.ReadLog(ctx, &log, func() bool { return true }, func(line string) error { lines = append(lines, line); return nil }))
		got = append(got, strings.Join(append([]string{log.Stage, log.Change, log.Task}, lines...), "|"))
	}
	if want := []string{"größe|c|a/b c.d|run 1||\uFFFDend", "web||a/b c.d|run 2||\uFFFDend", "web|c|a/b c.d|run 3||\uFFFDend"}; !slices.Equal(got, want) {
		t.Errorf("the logs are %q", got)
	}
}

func trySweep(t *testing.T, s *Store) {
	ctx := t.Context()
	q := must(queue.New(queue.Options{Redis: teststack.Redis(t), Prefix: "{t}:"}))
	live, _, err := q.Submit(ctx, queue.Submission{Owner: "ana", Spec: queue.Spec{Template: "t", Revision: 1, Pins: "t:1", Inputs: "{}", Shape: "s"}})
	must(0, err)
	holders := []string{live.ID, "forgotten", PoolHolder("gone")}
	for _, holder := range holders {
		must(0, s.PutLog(ctx, Log{Holder: holder, Order: "1-1", Stage: "s", Allocation: "a"}, "text"))
	}
	must(0, s.put(ctx, "photos/cat.jpg", strings.NewReader("cat"), 3, 0))
	for _, c := range []struct {
		later time.Duration
		left  int
	}{{0, 3}, {2 * time.Hour, 2}, {26 * time.Hour, 1}} {
		must(0, s.Sweep(ctx, q, time.Now().Add(c.later)))
		left := slices.DeleteFunc(slices.Clone(holders), func(holder string) bool { return len(must(s.Logs(ctx, holder))) == 0 })
		if len(left) != c.left || left[0] != live.ID || len(must(s.list(ctx, "photos"))) != 1 {
			t.Errorf("%s later, the logs of %v are left", c.later, left)
		}
	}
}

func tryReplicas(t *testing.T, address string) {
	client := teststack.Redis(t)
	for i, c := range []struct {
		address   string
		elsewhere int
	}{{address, 0}, {address, 0}, {t.TempDir(), 2}, {address, 1}} {
		replica := open(c.address, "replicas").Join(client, "{t}:")
		must(0, replica.Report(t.Context()))
		if reports := must(Reports(t.Context(), client, "{t}:")); len(reports) != i+1 || len(reports[replica.name].Lacks) != c.elsewhere {
			t.Errorf("with replica %d, the reports are %+v", i, reports)
		}
	}
}

func TestAStoreIsFailingUntilAWriteWorksAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store")
	must(0, os.WriteFile(path, nil, 0o600))
	s := open("file://"+path, "t")
	if err := s.PutLog(t.Context(), Log{Holder: "r"}, "text"); !errors.Is(err, ErrStore) || s.Failing() == 0 {
		t.Errorf("a write gives %v", err)
	}
	must(0, os.Remove(path))
	if err := s.PutLog(t.Context(), Log{Holder: "r"}, "text"); err != nil || s.Failing() > 0 {
		t.Errorf("the next write gives %v", err)
	}
}

func TestABadAddressIsRefusedWithoutBeingQuoted(t *testing.T) {
	for address, want := range map[string]string{
		"ftp://me:hunter2@127.0.0.1/x": "takes a folder",
		"file://relative/path":         "file:///FOLDER",
		"s3://bucket":                  "needs the S3 server's address",
		"s3://me:hunter2@bucket?endpoint=http://127.0.0.1:1": "takes no password",
		"s3://bucket?endpoint=http://127.0.0.1:1&regoin=x":   `no parameter "regoin"`,
	} {
		if _, err := bucket.Open(address, "t"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func TestOnlyHandlesAndPlainNamesMakeALayout(t *testing.T) {
	handle := "usher-files:r/files." + strings.Repeat("0", 32)
	for want, value := range map[string]any{
		`".." cannot be`:       map[string]any{"..": handle},
		`"a/b" cannot be`:      map[string]any{"a/b": handle},
		"files.data must be":   map[string]any{"data": "/etc/passwd"},
		"files.data.0 must be": map[string]any{"data": []any{"usher-files:../files." + strings.Repeat("0", 32)}},
		"files must be":        7.0,
	} {
		if _, err := Layout(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gives %v", value, err)
		}
	}
}
