package kept

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// ErrNoFile means that a run did not write a file of that name.
var ErrNoFile = errors.New("there is no such file")

// File is one that a batch wrote. Its path has slashes between plain names.
type File struct {
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	Executable bool   `json:"executable,omitempty"`
}

// PutFiles keeps one run's files as one object: a line that lists them, then their contents in
// that order. No name that a task chose is part of a key. The same secret gives the same handle.
func (s *Store) PutFiles(ctx context.Context, holder, secret string, files []File, contents io.Reader) (Handle, error) {
	index, _ := json.Marshal(files) // Texts and numbers can be encoded.
	index = append(index, '\n')
	size := int64(len(index))
	for _, file := range files {
		size += file.Size
	}
	sum := sha256.Sum256([]byte(secret))
	key := fmt.Sprintf("%s/files.%x", holder, sum[:16])
	return Handle(handlePrefix + key), s.put(ctx, key, io.MultiReader(bytes.NewReader(index), contents), size, time.Duration(len(files))*fileTime)
}

// pack is a run's object, opened at its first file.
type pack struct {
	io.ReadCloser
	files  []File
	offset int64
}

func (s *Store) openPack(ctx context.Context, handle Handle) (*pack, error) {
	if handle.key() == "" {
		return nil, ErrGone
	}
	body, err := s.get(ctx, handle.key(), 0)
	if missing(err) {
		return nil, ErrGone
	}
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(body)
	index, err := buffered.ReadBytes('\n')
	p := &pack{ReadCloser: readCloser{buffered, body.Close}, offset: int64(len(index))}
	if err == nil {
		err = json.Unmarshal(index, &p.files)
	}
	if err != nil {
		return nil, ofStore(errors.Join(err, body.Close()))
	}
	return p, nil
}

// Files lists a run's files.
func (s *Store) Files(ctx context.Context, handle Handle) ([]File, error) {
	p, err := s.openPack(ctx, handle)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	return p.files, nil
}

// OpenFile reads one of a run's files.
func (s *Store) OpenFile(ctx context.Context, handle Handle, name string) (File, io.ReadCloser, error) {
	p, err := s.openPack(ctx, handle)
	if err != nil {
		return File{}, nil, err
	}
	_ = p.Close() // It was only read.
	i := slices.IndexFunc(p.files, func(file File) bool { return file.Path == name })
	if i < 0 {
		return File{}, nil, ErrNoFile
	}
	if p.files[i].Size == 0 { // S3 refuses a range that begins at an object's end.
		return p.files[i], io.NopCloser(strings.NewReader("")), nil
	}
	for _, earlier := range p.files[:i] {
		p.offset += earlier.Size
	}
	body, err := s.get(ctx, handle.key(), p.offset)
	if err != nil {
		return File{}, nil, err
	}
	return p.files[i], readCloser{io.LimitReader(body, p.files[i].Size), body.Close}, nil
}

// WriteTar writes the folders, with their files, as an archive that any user of a task can read.
func (s *Store) WriteTar(ctx context.Context, w io.Writer, folders []Folder) error {
	archive, now := tar.NewWriter(w), time.Now()
	for _, folder := range folders {
		if folder.Path != "." {
			if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder.Path + "/", Mode: 0o755, ModTime: now}); err != nil {
				return err
			}
		}
		if folder.Handle != "" {
			if err := s.addFiles(ctx, archive, folder, now); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

func (s *Store) addFiles(ctx context.Context, archive *tar.Writer, folder Folder, now time.Time) error {
	p, err := s.openPack(ctx, folder.Handle)
	if err != nil {
		return err
	}
	defer p.Close()
	for _, file := range p.files {
		header := &tar.Header{Name: path.Join(folder.Path, file.Path), Size: file.Size, Mode: 0o644, ModTime: now}
		if file.Executable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(archive, p, file.Size); err != nil {
			return err
		}
	}
	return nil
}
