package builder

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

// Collision is a place that two authors have changed in different ways.
type Collision struct {
	File string
	// Line is where it begins in the file that both started from. It is 0 if the
	// whole file collides; then Mine and Theirs say what became of it.
	Line         int
	Mine, Theirs string
}

// Merge makes in their files the changes that lead from base to mine. Where the
// two collide, keepMine chooses.
func Merge(base, mine, theirs map[string][]byte, keepMine func(Collision) bool) map[string][]byte {
	names := map[string][]byte{}
	maps.Copy(names, mine)
	maps.Copy(names, theirs)
	merged := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		file := mergeFile(versionOf(base, name), versionOf(mine, name), versionOf(theirs, name), func(c Collision) bool {
			c.File = name
			return keepMine(c)
		})
		if file.exists {
			merged[name] = []byte(file.data)
		}
	}
	return merged
}

// version is what one side has of a file.
type version struct {
	data           string
	exists, isText bool
}

func versionOf(files map[string][]byte, name string) version {
	data, exists := files[name]
	return version{string(data), exists, exists && utf8.Valid(data) && !bytes.ContainsRune(data, 0)}
}

func (v version) String() string {
	switch {
	case v.isText:
		return Plain(v.data)
	case v.exists:
		return "(a file that is not text)"
	}
	return "(the file is removed)"
}

func mergeFile(base, mine, theirs version, keepMine func(Collision) bool) version {
	switch {
	case mine == base || mine == theirs:
		return theirs
	case theirs == base:
		return mine
	case base.isText && mine.isText && theirs.isText:
		theirs.data = rewrite(theirs.data, mergeText(base.String(), mine.String(), theirs.String(), func(c Collision) string {
			if keepMine(c) {
				return c.Mine
			}
			return c.Theirs
		}))
	case keepMine(Collision{Mine: mine.String(), Theirs: theirs.String()}):
		return mine
	}
	return theirs
}

// mergeText merges by lines. Unlike udiff.Merge, it says where edits collide and
// goes on. Lines that both add at one place are all kept, theirs first.
func mergeText(base, mine, theirs string, resolve func(Collision) string) string {
	theirEdits := udiff.Lines(base, theirs)
	myEdits := slices.DeleteFunc(udiff.Lines(base, mine), func(e udiff.Edit) bool { return slices.Contains(theirEdits, e) })
	edits := slices.Concat(theirEdits, myEdits)
	udiff.SortEdits(edits)

	var merged []udiff.Edit
	for len(edits) > 0 {
		span, n := edits[0], 1
		for ; n < len(edits) && edits[n].Start < span.End; n++ {
			span.End = max(span.End, edits[n].End)
		}
		if n > 1 {
			span.New = resolve(Collision{
				Line: 1 + strings.Count(base[:span.Start], "\n"),
				Mine: within(base, span, edits[:n], myEdits), Theirs: within(base, span, edits[:n], theirEdits),
			})
		}
		// What was the last line of one side may now have another after it.
		if edits = edits[n:]; len(edits) > 0 && span.New != "" && !strings.HasSuffix(span.New, "\n") {
			span.New += "\n"
		}
		merged = append(merged, span)
	}
	return apply(base, merged)
}

// within returns a span of base, after those of its edits that are one side's.
func within(base string, span udiff.Edit, edits, side []udiff.Edit) string {
	var own []udiff.Edit
	for _, e := range edits {
		if slices.Contains(side, e) {
			own = append(own, udiff.Edit{Start: e.Start - span.Start, End: e.End - span.Start, New: e.New})
		}
	}
	return apply(base[span.Start:span.End], own)
}
