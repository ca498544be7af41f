// Package bucket keeps objects under keys, in a folder or on an S3 server.
package bucket

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"
)

// Bucket holds objects in folders that are one level deep. Both parts of a key,
// FOLDER/NAME, are Usher's own words and never a user's.
type Bucket interface {
	// Put stores exactly size bytes, whole or not at all.
	Put(ctx context.Context, key string, body io.Reader, size int64) error
	// Get reads from an offset on. Its error is fs.ErrNotExist if there is no such object.
	Get(ctx context.Context, key string, offset int64) (io.ReadCloser, error)
	// List returns a folder's objects by name, and none if there is no such folder.
	List(ctx context.Context, folder string) ([]Object, error)
	Folders(ctx context.Context) ([]string, error)
	// Remove succeeds if the object is gone already.
	Remove(ctx context.Context, key string) error
	// String says where the bucket is, without any secret.
	String() string
}

// Object is an entry of a folder.
type Object struct {
	Name    string
	Written time.Time
}

// Open returns the part of a store that belongs to an installation. The address is
// a path, or a URL of the scheme file or s3. Nothing is read or written yet.
func Open(address, installation string) (Bucket, error) {
	if !strings.Contains(address, "://") {
		return openFolder(address, installation)
	}
	switch u, err := url.Parse(address); {
	case err != nil:
	case u.Scheme == "file" && u.Host == "" && u.Path != "":
		return openFolder(u.Path, installation)
	case u.Scheme == "s3" && u.Host != "":
		return openS3(u, installation)
	}
	// The address is not quoted, since it may hold a password.
	return nil, fmt.Errorf("--store takes a folder, file:///FOLDER or %s", s3Form)
}
