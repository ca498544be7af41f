package templates

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// decodeText returns a file as UTF-8 with LF line ends, however it was saved.
func decodeText(name string, data []byte) (string, error) {
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return "", problemAt(lineOf(name, 0), "the file starts as UTF-16 but is cut short; save it as UTF-8")
		}
		data = decoded
	}
	if at := firstNonText(data); at >= 0 {
		line := 1 + bytes.Count(data[:at], []byte("\n"))
		return "", problemAt(lineOf(name, line), "byte 0x%02x is not UTF-8 text; save the file as UTF-8", data[at])
	}
	text := strings.ReplaceAll(strings.TrimLeft(string(data), "\ufeff"), "\r\n", "\n")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return text, nil
}

// utf16Order knows UTF-16 by its mark or, since these files start in ASCII, by
// a zero in every other byte.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		return unicode.LittleEndian, true
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		return unicode.BigEndian, true
	}
	return unicode.BigEndian, false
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
