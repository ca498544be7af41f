package inside

import (
	"archive/tar"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// unpack writes what a task has sent: one file, or a folder whose first entry is itself. The task
// is not trusted, so it has no say in where that goes: to local, or to name if local is a folder.
func unpack(r io.Reader, local, name string) error {
	archive := tar.NewReader(r)
	first, err := archive.Next()
	if errors.Is(err, io.EOF) {
		return errors.New("the task sent no file")
	}
	if err != nil {
		return err
	}
	if first.Typeflag != tar.TypeReg && first.Typeflag != tar.TypeDir {
		return fmt.Errorf("copy %s: %w", name, errSpecial)
	}
	if info, err := os.Stat(local); (err != nil || !info.IsDir()) && !strings.HasSuffix(local, "/") {
		local, name = filepath.Dir(local), filepath.Base(local)
	}
	if err := os.MkdirAll(local, 0o777); err != nil {
		return err
	}
	parent, err := os.OpenRoot(local)
	if err != nil {
		return err
	}
	defer parent.Close()
	if first.Typeflag == tar.TypeReg {
		return writeFile(parent, name, first, archive)
	}
	_, absent := parent.Lstat(name)
	if err := makeFolder(parent, name); err != nil {
		return err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := unpackFolder(root, archive); err != nil || absent == nil {
		return err
	}
	return root.Chmod(".", modeOf(first))
}

func unpackFolder(root *os.Root, archive *tar.Reader) error {
	var folders []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		header.Name = filepath.Clean(header.Name)
		if !filepath.IsLocal(header.Name) || header.Name == "." {
			return fmt.Errorf("the task sent %.200q, which is not within the folder that was asked for", header.Name)
		}
		if err := unpackEntry(root, header, archive); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			folders = append(folders, header)
		}
	}
	// A folder gets its mode last, since that may forbid writing to it.
	for _, folder := range slices.Backward(folders) {
		if err := root.Chmod(folder.Name, modeOf(folder)); err != nil {
			return err
		}
	}
	return nil
}

// unpackEntry leaves out pipes and devices.
func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return makeFolder(root, header.Name)
	case tar.TypeReg:
		return writeFile(root, header.Name, header, content)
	case tar.TypeSymlink:
		return replace(root, header.Name, func(draft string) error { return root.Symlink(header.Linkname, draft) })
	case tar.TypeLink:
		return replace(root, header.Name, func(draft string) error { return root.Link(header.Linkname, draft) })
	}
	return nil
}

// makeFolder takes a folder that is there already, but not a link to one, which an earlier copy may have left.
func makeFolder(root *os.Root, name string) error {
	if info, err := root.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	return root.Mkdir(name, 0o700)
}

func writeFile(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	return replace(root, name, func(draft string) error {
		file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Chmod(modeOf(header)), file.Close(), root.Chtimes(draft, header.ModTime, header.ModTime))
	})
}

// replace has a file made under another name first. So it is whole or absent, and never written through a link.
func replace(root *os.Root, name string, create func(draft string) error) error {
	draft := filepath.Join(filepath.Dir(name), ".usher-"+rand.Text())
	err := create(draft)
	if err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft)
		return fmt.Errorf("write %.200q: %w", name, err)
	}
	return nil
}

// modeOf drops setuid and the like.
func modeOf(header *tar.Header) fs.FileMode { return fs.FileMode(header.Mode).Perm() }
