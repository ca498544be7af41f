package builder

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type files = map[string][]byte

func TestMergeKeepsBothAuthorsLinesAndNamesCollisions(t *testing.T) {
	for name, c := range map[string]struct {
		mine, theirs, keepingMine, takingTheirs string
		collisions                              []Collision
	}{
		"neighbouring lines": {mine: "A\nb\nc\n", theirs: "a\nB\nc\n", keepingMine: "A\nB\nc\n"},
		"the same edit":      {mine: "A\nb\nC\n", theirs: "A\nb\nc\n", keepingMine: "A\nb\nC\n"},
		"both append":        {mine: "a\nb\nc\nm\n", theirs: "a\nb\nc\nt", keepingMine: "a\nb\nc\nt\nm\n"},
		"their line ends":    {mine: "A\nb\nc\n", theirs: "a\r\nb\r\nC\r\n", keepingMine: "A\r\nb\r\nC\r\n"},
		"one line": {
			mine: "a\nm\nc\nd\n", theirs: "a\nt\nc\n", keepingMine: "a\nm\nc\nd\n", takingTheirs: "a\nt\nc\nd\n",
			collisions: []Collision{{File: "f", Line: 2, Mine: "m\n", Theirs: "t\n"}},
		},
		"a line among those removed": {
			mine: "a\nb\nm\nc\n", theirs: "a\n", keepingMine: "a\nb\nm\nc\n", takingTheirs: "a\n",
			collisions: []Collision{{File: "f", Line: 2, Mine: "b\nm\nc\n"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			base, mine, theirs := files{"f": []byte("a\nb\nc\n")}, files{"f": []byte(c.mine)}, files{"f": []byte(c.theirs)}
			var collisions []Collision
			same(t, string(Merge(base, mine, theirs, func(c Collision) bool {
				collisions = append(collisions, c)
				return true
			})["f"]), c.keepingMine)
			same(t, collisions, c.collisions)
			if len(collisions) > 0 {
				same(t, string(Merge(base, mine, theirs, func(Collision) bool { return false })["f"]), c.takingTheirs)
			}
		})
	}
}

func TestMergeAddsAndRemovesFiles(t *testing.T) {
	old, edited := []byte("old\n"), []byte("edited\n")
	var collisions []Collision
	merged := Merge(
		files{"i-remove": old, "they-remove": old, "both-touch": old, "picture": {0}},
		files{"they-remove": old, "i-add": {}, "picture": {0, 1}},
		files{"i-remove": old, "both-touch": edited, "they-add": edited, "picture": {0, 2}},
		func(c Collision) bool {
			collisions = append(collisions, c)
			return false
		})
	same(t, merged, files{"i-add": {}, "they-add": edited, "both-touch": edited, "picture": {0, 2}})
	same(t, collisions, []Collision{
		{File: "both-touch", Mine: "(the file is removed)", Theirs: "edited\n"},
		{File: "picture", Mine: "(a file that is not text)", Theirs: "(a file that is not text)"},
	})
}

func TestTypingKeepsWhatTheEditorDidNotShow(t *testing.T) {
	const file = "\ufeff\r\na\r\nset meanwhile\r\nc\n"
	same(t, Type(file, "\na\nb\nc\n", "\ntyped\nmore\nb\nc\n"), "\ufeff\r\ntyped\r\nmore\r\nset meanwhile\r\nc\n")
}

func TestWhatIsTypedIsWhatTheFileThenReads(t *testing.T) {
	text := func(pieces ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOf(rapid.SampledFrom(pieces)), func(drawn []string) string { return strings.Join(drawn, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		file, typed := text("a", "é", "\t", "\n", "\r\n").Draw(t, "file"), text("a", "b", "\n").Draw(t, "typed")
		if got := Plain(Type(file, Plain(file), typed)); got != typed {
			t.Errorf("the file reads %q", got)
		}
		if got := Type(file, Plain(file), Plain(file)); got != file {
			t.Errorf("with nothing typed, the file became %q", got)
		}
	})
}
