package bucket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// folder is a bucket on a file system, which several replicas may share.
type folder string

func openFolder(path, installation string) (Bucket, error) {
	root, err := filepath.Abs(filepath.Join(path, installation))
	return folder(root), err
}

func (f folder) String() string { return string(f) }

func (f folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

func (f folder) Put(_ context.Context, key string, body io.Reader, size int64) error {
	path := f.path(key)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "draft.")
	if err != nil {
		return err
	}
	if _, err = io.CopyN(draft, body, size); err == nil {
		err = draft.Sync()
	}
	if err = cmp.Or(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name()) // If it stays, it goes with its folder.
	}
	return err
}

func (f folder) Get(_ context.Context, key string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(f.path(key))
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (f folder) List(_ context.Context, name string) (objects []Object, _ error) {
	entries, err := os.ReadDir(f.path(name))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // or it has just been renamed
			objects = append(objects, Object{entry.Name(), info.ModTime()})
		}
	}
	return objects, unlessMissing(err)
}

func (f folder) Folders(context.Context) (names []string, _ error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, unlessMissing(err)
}

func (f folder) Remove(_ context.Context, key string) error {
	err := os.Remove(f.path(key))
	parent, _, _ := strings.Cut(key, "/")
	_ = os.Remove(f.path(parent)) // This fails while it holds anything.
	return unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
