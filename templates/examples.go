package templates

import (
	"bytes"
	"cmp"
	"embed"
	"io/fs"
)

//go:embed examples starter
var examples embed.FS

// Examples returns the templates that ship with Usher, in order of name.
func Examples() []Source {
	// What is embedded can always be read, and a test loads each example.
	entries, _ := examples.ReadDir("examples")
	var sources []Source
	for _, entry := range entries {
		if folder, err := fs.Sub(examples, "examples/"+entry.Name()); err == nil && entry.IsDir() {
			source, _ := readFolder(folder)
			source.Name = entry.Name()
			sources = append(sources, source)
		}
	}
	return sources
}

// Starter returns a small template to start from, under a valid form of the name.
func Starter(name string) Source {
	folder, _ := fs.Sub(examples, "starter")
	source, _ := readFolder(folder)
	source.Name = cmp.Or(slug(name), "starter")
	source.Files[mainFile] = bytes.ReplaceAll(source.Files[mainFile], []byte("NAME"), []byte(source.Name))
	return source
}
