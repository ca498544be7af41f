package templates

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// mainFile is the file that makes a folder a template.
const mainFile = "usher.hcl"

// Source is a template as its author wrote it.
type Source struct {
	// Name, if empty, is taken from the template block or the lone job.
	Name string
	// Files is keyed by slash-separated paths within the template's folder.
	Files map[string][]byte
}

// ReadPath reads a template's folder, its usher.hcl, or a lone job file with
// the files that it names in file(). It never reads outside that folder.
func ReadPath(path string) (Source, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return Source{}, fmt.Errorf("read the template: %w", err)
	}
	folder, lone := target, ""
	if info, err := os.Stat(target); err == nil && !info.IsDir() {
		folder, lone = filepath.Split(target)
	}
	if lone == mainFile {
		lone = ""
	}
	root, err := os.OpenRoot(filepath.Clean(folder))
	if err != nil {
		return Source{}, fmt.Errorf("read the template: %w", err)
	}
	defer func() { _ = root.Close() }()

	var source Source
	if lone == "" {
		source, err = readFolder(root.FS())
	} else {
		source, err = readLoneJob(root.FS(), lone)
	}
	if err != nil {
		return Source{}, err
	}
	if source.Name = source.ownName(); source.Name == "" {
		absolute, _ := filepath.Abs(filepath.Join(folder, lone))
		stem, _, _ := strings.Cut(filepath.Base(absolute), ".")
		source.Name = slug(stem)
	}
	return source, nil
}

// readFolder takes every file but the hidden ones, and those of the hidden
// ones that a job file asks for.
func readFolder(folder fs.FS) (Source, error) {
	source := Source{Files: map[string][]byte{}}
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && name != "." && (strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(name, "~"))
		switch {
		case err != nil:
			return fmt.Errorf("read the template: %w", err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		}
		if err := source.take(folder, name); !errors.Is(err, errNotAFile) {
			return err
		}
		return nil
	})
	for _, name := range source.names() {
		if err == nil && looksLikeJob(sourceReader{Source: source}, name) {
			err = source.takeIncluded(folder, name)
		}
	}
	return source, err
}

func readLoneJob(folder fs.FS, name string) (Source, error) {
	source := Source{Files: map[string][]byte{}}
	if err := source.take(folder, name); err != nil {
		return Source{}, err
	}
	return source, source.takeIncluded(folder, name)
}

// takeIncluded adds the files that a job file names. One that cannot be read
// is left out here, and reported with its line when the job file is loaded.
func (s Source) takeIncluded(folder fs.FS, job string) error {
	for _, name := range includedFiles(sourceReader{Source: s}, job) {
		if err := s.take(folder, name); err != nil && !errors.Is(err, errNotAFile) {
			return err
		}
	}
	return nil
}

var errNotAFile = errors.New("not a regular file within the template's folder")

func (s Source) take(folder fs.FS, name string) error {
	if info, err := fs.Stat(folder, name); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s: %w", name, errNotAFile)
	}
	file, err := folder.Open(name)
	if err != nil {
		return fmt.Errorf("read the template: %w", err)
	}
	defer func() { _ = file.Close() }()
	if s.Files[name], err = io.ReadAll(io.LimitReader(file, MaxSize+1)); err != nil {
		return fmt.Errorf("read the template: %w", err)
	}
	return s.checkSize()
}

func (s Source) names() []string { return slices.Sorted(maps.Keys(s.Files)) }

func (s Source) checkSize() error {
	if len(s.Files) > maxFiles {
		return problemAt(lineOf("", 0), "the template has more than the limit of %d files; give it a folder of its own", maxFiles)
	}
	total, largest := 0, ""
	for name, data := range s.Files {
		total += len(data)
		if len(data) > len(s.Files[largest]) {
			largest = name
		}
	}
	if total > MaxSize {
		return problemAt(lineOf(largest, 0), "the template is larger than the limit of 1 MiB, and this is its largest file; fetch large files with an artifact block")
	}
	return nil
}

// check refuses a source that is too large, or that a pull could not write
// safely into a folder.
func (s Source) check() error {
	if len(s.Files) == 0 {
		return problemAt(lineOf("", 0), "the template has no files; it needs %s or one Nomad job file", mainFile)
	}
	if err := s.checkSize(); err != nil {
		return err
	}
	for _, name := range s.names() {
		odd := strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || unicode.IsControl(r) })
		if odd || name == "." || len(name) > 255 || !fs.ValidPath(name) {
			return problemAt(lineOf("", 0), "%q is not a path within the template's folder; write it as conf/app.ini", clip(name))
		}
	}
	return nil
}

// ownName is the name that the files give themselves, if they can be parsed.
func (s Source) ownName() string {
	if doc, err := parseDocument(sourceReader{Source: s}, origin{}); err == nil {
		return doc.name
	}
	return ""
}

// slug makes a template's name from that of a job or a file.
func slug(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
	})
	name := strings.TrimLeft(strings.Join(words, "-"), "_.-")
	return name[:min(len(name), maxNameLength)]
}

// find returns the key of a file. HCL composes accents, and macOS does not.
func (s Source) find(name string) (string, bool) {
	if _, ok := s.Files[name]; ok {
		return name, true
	}
	for _, key := range s.names() {
		if norm.NFC.String(key) == name {
			return key, true
		}
	}
	return name, false
}
