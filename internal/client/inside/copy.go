package inside

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// longestComplaint bounds what is kept of the error output of a copy.
const longestComplaint = 2 << 10

// CopyIn copies a local file or folder to a path in the task, which is relative to the task's folder.
// If that is a folder, or ends in a slash, the copy goes into it. Of "folder/." only the content is copied.
func (t Target) CopyIn(ctx context.Context, local, remote string) error {
	if _, err := os.Stat(local); err != nil {
		return err
	}
	name := nameOf(filepath.ToSlash(local))
	archive, packed := io.Pipe()
	defer archive.Close()
	go func() { _ = packed.CloseWithError(pack(packed, local, name)) }()
	return t.copy(ctx, url.Values{"direction": {"in"}, "path": {remote}, "name": {name}}, Command{Stdin: archive})
}

// CopyOut is CopyIn the other way round. Whatever the task sends, nothing is written outside the copy.
func (t Target) CopyOut(ctx context.Context, remote, local string) error {
	archive, received := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := unpack(archive, local, nameOf(remote))
		if err == nil {
			_, err = io.Copy(io.Discard, archive) // An archive is padded.
		}
		_ = archive.CloseWithError(err)
		unpacked <- err
	}()
	err := t.copy(ctx, url.Values{"direction": {"out"}, "path": {remote}}, Command{Stdout: received})
	_ = received.CloseWithError(err)
	return cmp.Or(err, <-unpacked)
}

// nameOf returns the name under which a path is copied into a folder, or "." for only its content.
func nameOf(source string) string {
	if name := path.Base(source); filepath.IsLocal(name) {
		return name
	}
	return "."
}

func (t Target) copy(ctx context.Context, query url.Values, streams Command) error {
	var said complaint
	streams.Stderr = &said
	code, err := t.run(ctx, "/copy", query, streams)
	if err != nil || code == 0 {
		return err
	}
	why := cmp.Or(strings.TrimSpace(string(said)), fmt.Sprint("tar exited with ", code))
	status := http.StatusUnprocessableEntity
	if code == noSuchPath {
		status = http.StatusNotFound
	}
	return &Error{Status: status, Detail: "the copy failed in the task: " + why}
}

// complaint keeps the start of what is written to it.
type complaint []byte

func (c *complaint) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), longestComplaint-len(*c))]...)
	return len(p), nil
}
