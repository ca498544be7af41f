package builder

import (
	"cmp"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

const byteOrderMark = "\ufeff"

// Plain returns a file as it is edited: with LF line ends and no byte order mark.
func Plain(file string) string {
	file = strings.TrimPrefix(file, byteOrderMark)
	if lineEnd(file) == "\r" {
		return strings.ReplaceAll(file, "\r", "\n")
	}
	return strings.ReplaceAll(file, "\r\n", "\n")
}

// lineEnd returns the end of the first line, or "" if it has none. A lone CR
// ends a line only in a text that has no LF.
func lineEnd(text string) string {
	switch first, _, found := strings.Cut(text, "\n"); {
	case found && strings.HasSuffix(first, "\r"):
		return "\r\n"
	case found:
		return "\n"
	case strings.Contains(text, "\r"):
		return "\r"
	}
	return ""
}

// rewrite returns the file whose Plain is text. Lines that do not change keep
// their bytes, and the others end as those that they replace, or as the first.
func rewrite(file, text string) string {
	body := strings.TrimPrefix(file, byteOrderMark)
	mark := file[:len(file)-len(body)]
	if lineEnd(body) == "\r" {
		return mark + strings.ReplaceAll(text, "\n", "\r")
	}
	offsets, plain := map[int]int{}, 0
	for line := range strings.Lines(body) {
		next := plain + len(line) - strings.Count(line, "\r\n")
		offsets[next], plain = offsets[plain]+len(line), next
	}
	edits := udiff.Lines(Plain(file), text)
	for i, e := range edits {
		start, end := offsets[e.Start], offsets[e.End]
		ending := cmp.Or(lineEnd(body[start:end]), lineEnd(body), "\n")
		edits[i] = udiff.Edit{Start: start, End: end, New: strings.ReplaceAll(e.New, "\n", ending)}
	}
	return mark + apply(body, edits)
}

func apply(text string, edits []udiff.Edit) string {
	edited, _ := udiff.Apply(text, edits) // the edits of one diff are in bounds and apart
	return edited
}

// Type makes in a file the change that was typed into a copy of it, from before
// to after. Edits that the copy had not seen yet stay, unless on the same lines.
func Type(file, before, after string) string {
	return rewrite(file, mergeText(before, after, Plain(file), func(c Collision) string { return c.Mine }))
}

// indentation returns the blanks that begin the line on which an offset lies.
func indentation(text string, at int) string {
	line := text[strings.LastIndexByte(text[:at], '\n')+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// indentStep returns one level of indentation, as the text has it.
func indentStep(text string) string {
	opened := false
	for line := range strings.Lines(text) {
		code := strings.TrimSpace(line)
		if indent := indentation(line, 0); opened && indent != "" && code != "" {
			return indent
		}
		opened = strings.HasSuffix(code, "{")
	}
	return "  "
}
