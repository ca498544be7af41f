package templates

import (
	"embed"
	"io/fs"
)

//go:embed examples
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
