package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	transport "github.com/usherq/usher/internal/client"
)

// File is one that a batch has written to $USHER_FILES.
type File struct {
	Stage string `json:"stage"`
	// Path is below that folder, with slashes. A task chose it, so use it only with an [os.Root].
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	Executable bool   `json:"executable,omitempty"`
}

// Files lists the files that a request's batches have written. If those of some stages
// were not kept, it returns the others with [ErrNotFound].
func (c *Client) Files(ctx context.Context, id string) ([]File, error) {
	list, err := transport.Fetch[struct {
		Items   []File
		Missing map[string]string
	}](ctx, c.transport, transport.Call{Method: http.MethodGet, Path: transport.Path("job", id, "files")})
	err = public(err)
	for _, stage := range slices.Sorted(maps.Keys(list.Missing)) {
		err = errors.Join(err, fmt.Errorf("%w: the files of stage %q: %s", ErrNotFound, stage, list.Missing[stage]))
	}
	return list.Items, err
}

// Download writes one of those files to w. If the connection breaks, it carries on where it was.
func (c *Client) Download(ctx context.Context, id, stage, path string, w io.Writer) error {
	call := transport.Call{
		Method: http.MethodGet, Path: transport.Path("job", id, "files", stage), Query: url.Values{"path": {path}}, Silence: transport.Silence,
	}
	var written int64
	sum := sha256.New()
	_, err := transport.Persist(ctx, c.transport, transport.Temporary, func() (any, error) {
		response, err := c.transport.Open(ctx, call)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		// The stage may have run again, so what is passed over must be what was written.
		again := sha256.New()
		if _, err := io.Copy(again, io.LimitReader(response.Body, written)); err != nil {
			return nil, err
		}
		if !bytes.Equal(again.Sum(nil), sum.Sum(nil)) {
			return nil, fmt.Errorf("%w: %s changed while it was downloaded", ErrConflict, path)
		}
		n, err := io.Copy(io.MultiWriter(w, sum), response.Body)
		written += n
		return nil, err
	})
	return public(err)
}
