package inside

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"
)

// pack writes a tar archive of a file or folder, under a name. It follows the source
// if that is a link, but no link within it, and leaves out sockets, pipes and devices.
func pack(w io.Writer, source, name string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, MaxData)
	archive := tar.NewWriter(buffered)
	err = filepath.Walk(source, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		below, err := filepath.Rel(source, file)
		entry := path.Join(name, filepath.ToSlash(below))
		special := info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0
		if special && file == source {
			return &fs.PathError{Op: "copy", Path: file, Err: errSpecial}
		}
		if err != nil || entry == "." || special {
			return err
		}
		return packEntry(archive, file, entry, info)
	})
	if err != nil {
		return err
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

func packEntry(archive *tar.Writer, file, entry string, info fs.FileInfo) (err error) {
	header := &tar.Header{Name: entry, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(time.Second)}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, entry+"/"
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(file); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err = io.CopyN(archive, content, header.Size); errors.Is(err, io.EOF) {
		return &fs.PathError{Op: "copy", Path: file, Err: errShrunk}
	}
	return err
}

var (
	errSpecial = errors.New("it is neither a file nor a folder")
	errShrunk  = errors.New("it shrank while it was read")
)
