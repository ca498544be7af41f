package query

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxPathBytes = 1024
	maxSegments  = 16
)

// Escape turns any text into one segment of a path. Whatever could be read as
// a separator or as syntax is percent-encoded.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if plain(r) {
			out.WriteString(text[:size])
		} else {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, "%%%02X", b)
			}
		}
		text = text[size:]
	}
	return out.String()
}

// Unescape gives back the text that Escape made a segment of.
func Unescape(segment string) string {
	text, err := url.PathUnescape(segment)
	if err != nil {
		return segment
	}
	return text
}

// Join makes a path with one segment for each text.
func Join(texts ...string) string {
	segments := make([]string, len(texts))
	for i, text := range texts {
		segments[i] = Escape(text)
	}
	return strings.Join(segments, "/")
}

// Path checks a path and returns its one spelling, in which exactly what
// Escape encodes is encoded.
func Path(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty; write one such as address/se/skane")
	}
	segments := strings.Split(text, "/")
	for i, segment := range segments {
		decoded, err := decodeSegment(segment)
		if err != nil {
			return "", fmt.Errorf("path %.80q: %w", text, err)
		}
		segments[i] = decoded
	}
	path := Join(segments...)
	switch {
	case len(path) > maxPathBytes || len(segments) > maxSegments:
		return "", fmt.Errorf("path %.80q is too long: the most is %d segments and %d bytes", text, maxSegments, maxPathBytes)
	case path == "and" || path == "or" || path == "not":
		return "", fmt.Errorf("%q is a word of the query language and cannot be a path", path)
	}
	return path, nil
}

// Under reports whether path is at or below prefix, by whole segments. Every
// path is under the empty prefix.
func Under(path, prefix string) bool {
	return prefix == "" || strings.HasPrefix(path+"/", prefix+"/")
}

func decodeSegment(segment string) (string, error) {
	if segment == "" {
		return "", errors.New("a segment is empty; a slash goes only between two segments")
	}
	for _, r := range segment {
		if !plain(r) && r != '%' {
			return "", fmt.Errorf("%q cannot stand in a segment; write it as %s", r, Escape(string(r)))
		}
	}
	decoded, err := url.PathUnescape(segment)
	if err != nil {
		return "", errors.New("a % must be followed by two hexadecimal digits; write the sign itself as %25")
	}
	if decoded == "." || decoded == ".." {
		return "", fmt.Errorf("%q is not a segment: paths are never relative", decoded)
	}
	return decoded, nil
}

func plain(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_.:@+", r)
}
