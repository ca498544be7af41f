package templates

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// sourceReader reads a source's files as text.
type sourceReader struct {
	Source
	// stored is set for a revision that is in the store already.
	stored bool
}

// readText returns a file as UTF-8 with LF line ends. The file is UTF-8 unless
// it has a byte order mark that says otherwise.
func (r sourceReader) readText(name string) (string, error) {
	const fix = "save the file as UTF-8"
	data := r.Files[name]
	if r.stored {
		data = addMissingMark(data)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if at := firstNonText(text); at >= 0 {
		line := 1 + bytes.Count(text[:at], []byte("\n"))
		return "", problemAt(lineOf(name, line), "byte 0x%02x is not UTF-8 text; %s", text[at], fix)
	}
	// The decoder would pass over half a character at the end of UTF-16.
	if err != nil || len(data)%2 != 0 && !utf8.Valid(data) {
		return "", problemAt(lineOf(name, 0), "the file starts as UTF-16 but is cut short; %s", fix)
	}
	return unifyLineEnds(strings.TrimLeft(string(text), "\ufeff")), nil
}

// readCode is readText for a file that is to be parsed. HCL wants a newline at the end.
func (r sourceReader) readCode(name string) (string, error) {
	text, err := r.readText(name)
	if err == nil && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text, err
}

// unifyLineEnds leaves a lone CR as it is in a file that ends its lines otherwise.
func unifyLineEnds(text string) string {
	if strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r\n", "\n")
	}
	return strings.ReplaceAll(text, "\r", "\n")
}

func firstNonText(data []byte) int {
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
	return -1
}

// CheckText refuses a client's text if it could not reach a task unchanged.
// Nomad expands ${…} and {{…}} on the node, where there is no way to escape
// them. The error is an *InputError for the field.
func CheckText(field, text string) error {
	if err := checkText(text, nil); err != nil {
		return &InputError{field, fmt.Sprintf("%s %s", field, err)}
	}
	return nil
}

func checkText(text string, moreOpeners []string) error {
	for _, opener := range append([]string{"${", "%{", "{{"}, moreOpeners...) {
		if strings.Contains(text, opener) {
			return fmt.Errorf("contains %q, which Nomad would expand; leave it out, or put a space between its characters", opener)
		}
	}
	if strings.ContainsRune(text, 0) {
		return errors.New("contains a NUL character, which cannot be passed to a task")
	}
	return nil
}
