package collect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

const (
	// Reads take turns on a few of the connections to Nomad, a chunk at a time, so that they
	// cannot starve the calls that start and stop jobs.
	readsAtOnce = 6
	chunkSize   = 4 << 20
	readTimeout = 30 * time.Second
)

// read returns exactly so many bytes.
func (c *Collector) read(ctx context.Context, alloc *jobs.Allocation, path string, offset, size int64) (data []byte, _ error) {
	for int64(len(data)) < size {
		chunk, err := c.disks.Read(ctx, alloc, path, offset+int64(len(data)), min(size-int64(len(data)), chunkSize))
		if err != nil {
			return nil, err
		}
		if len(chunk) == 0 {
			return nil, fmt.Errorf("%s has shrunk while it was read", path)
		}
		data = append(data, chunk...)
	}
	return data, nil
}

// Connect returns the disks of Nomad's nodes. They are reached through its agent, since a node may be out of reach.
func Connect(client *api.Client) Disks { return nomadDisks{client, make(chan struct{}, readsAtOnce)} }

type nomadDisks struct {
	client *api.Client
	turns  chan struct{}
}

func (d nomadDisks) List(ctx context.Context, alloc *jobs.Allocation, path string) (entries []*api.AllocFileInfo, err error) {
	err = d.inTurn(ctx, alloc, func(q *api.QueryOptions) error {
		entries, _, err = d.client.AllocFS().List(&api.Allocation{ID: alloc.ID}, path, q)
		return err
	})
	return entries, err
}

func (d nomadDisks) Read(ctx context.Context, alloc *jobs.Allocation, path string, offset, size int64) (data []byte, err error) {
	err = d.inTurn(ctx, alloc, func(q *api.QueryOptions) error {
		q.Params = map[string]string{"path": path, "offset": strconv.FormatInt(offset, 10), "limit": strconv.FormatInt(size, 10)}
		body, err := d.client.Raw().Response("/v1/client/fs/readat/"+alloc.ID, q)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(io.LimitReader(body, size))
		return err
	})
	return data, err
}

func (d nomadDisks) inTurn(ctx context.Context, alloc *jobs.Allocation, call func(*api.QueryOptions) error) error {
	select {
	case d.turns <- struct{}{}:
		defer func() { <-d.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := call((&api.QueryOptions{Namespace: alloc.Namespace}).WithContext(ctx))
	reply, answered := errors.AsType[api.UnexpectedResponseError](err)
	switch text := reply.Body(); {
	case !answered:
		return err
	case reply.StatusCode() == http.StatusForbidden || strings.Contains(text, api.PermissionDeniedErrorContent):
		return fs.ErrPermission
	case strings.Contains(text, "no such file") || strings.Contains(text, "Unknown allocation") || strings.Contains(text, "not found on client"):
		return fs.ErrNotExist
	}
	return err
}
