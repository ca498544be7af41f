package templates

import (
	"errors"
	"slices"
	"strings"
)

// Load reads a template that has no imports, without a store. The error is an
// *Error.
func Load(source Source) (*Template, error) {
	return load(sourceReader{Source: source}, 1, func(Ref) (Source, int, error) {
		return Source{}, 0, refuse(ErrNotFound, "imports are kept by an Usher server, and none was asked")
	})
}

// fetchFunc finds the revision that an import names. It is called once for
// each distinct import, in the order in which Pins lists them.
type fetchFunc func(Ref) (source Source, revision int, err error)

// importer merges a template with its imports, depth first.
type importer struct {
	fetch  fetchFunc
	pins   []string
	parsed map[Ref]*document
	visits int
}

func load(source sourceReader, revision int, fetch fetchFunc) (*Template, error) {
	if err := source.check(); err != nil {
		return nil, err
	}
	name := source.Name
	if name == "" {
		name = source.ownName()
	}
	pin := Ref{Name: name, Revision: revision}.String()
	doc, err := parseDocument(source, origin{pin: pin})
	if err != nil {
		return nil, err
	}
	if err := checkName(name); err != nil {
		return nil, problemAt(lineOf("", 0), `%s; name it in a block such as template "shop" {}, or with --name`, err)
	}
	im := &importer{fetch: fetch, pins: []string{pin}, parsed: map[Ref]*document{}}
	merged, err := im.merge(doc, []Ref{{Name: name, Revision: revision}})
	if err != nil {
		return nil, err
	}
	merged.imports = doc.imports
	t := &Template{Name: name, Revision: revision, Pins: strings.Join(im.pins, " "), merged: merged}
	if err := build(t); err != nil {
		return nil, err
	}
	return t, nil
}

// merge lays a document over its imports. The trail leads from the template to it.
func (im *importer) merge(doc *document, trail []Ref) (*document, error) {
	merged := &document{}
	for _, line := range doc.imports {
		next := append(slices.Clip(trail), line.ref)
		if slices.ContainsFunc(trail, func(r Ref) bool { return r.Name == line.ref.Name }) {
			return nil, problemAt(line.at, "the imports form a cycle: %s", describeTrail(next))
		}
		if len(trail) > maxImportDepth {
			return nil, problemAt(line.at, "imports are nested deeper than the limit of %d: %s", maxImportDepth, describeTrail(next))
		}
		if im.visits++; im.visits > maxImports {
			return nil, problemAt(line.at, "the template has more than the limit of %d imports, direct and indirect", maxImports)
		}
		imported, err := im.read(line)
		if err == nil {
			imported, err = im.merge(imported, next)
		}
		if err != nil {
			return nil, err
		}
		merged.overlay(imported)
	}
	merged.overlay(doc)
	return merged, nil
}

func (im *importer) read(line importLine) (*document, error) {
	if doc := im.parsed[line.ref]; doc != nil {
		return doc, nil
	}
	source, revision, err := im.fetch(line.ref)
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrRetracted) {
		return nil, problemAt(line.at, "cannot import %s: %s", line.ref, err)
	}
	if err != nil {
		return nil, err
	}
	pin := Ref{Name: line.ref.Name, Revision: revision}.String()
	im.pins = append(im.pins, pin)
	im.parsed[line.ref], err = parseDocument(sourceReader{Source: source, stored: true}, origin{pin: pin, imported: true})
	return im.parsed[line.ref], err
}

func describeTrail(trail []Ref) string {
	steps := []string{trail[0].Name}
	for _, ref := range trail[1:] {
		steps = append(steps, strings.TrimSuffix(ref.String(), ":"+Latest))
	}
	return strings.Join(steps, " -> ")
}

// imports lists the template's own imports, such as "base:stable".
func (t *Template) imports() []string {
	var refs []string
	for _, line := range t.merged.imports {
		refs = append(refs, line.ref.String())
	}
	return refs
}
