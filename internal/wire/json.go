package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// maxDepth is far more nesting than any body needs.
const maxDepth = 64

// ToUTF8 undoes what Windows tools do to text: a byte order mark, and UTF-16
// with or without one, as the API has promised since its first release. JSON
// starts with an ASCII character, so in UTF-16 one of its first two bytes is zero.
func ToUTF8(text []byte) ([]byte, error) {
	if len(text) >= 2 {
		little := text[0] == 0xFF && text[1] == 0xFE || text[1] == 0
		big := text[0] == 0xFE && text[1] == 0xFF || text[0] == 0
		if little || big {
			decoded, err := unicode.UTF16(unicode.Endianness(!big), unicode.UseBOM).NewDecoder().Bytes(text)
			if err != nil || len(text)%2 != 0 {
				return nil, errors.New("the body starts as UTF-16 but is not; send it as UTF-8")
			}
			return decoded, nil
		}
	}
	if !utf8.Valid(text) {
		return nil, errors.New("the body is not valid UTF-8 or UTF-16; send it as UTF-8")
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}

// ParseJSON decodes a body that is in UTF-8. Its errors are for whoever sent it.
func ParseJSON(text []byte) (any, error) {
	var value any
	err := json.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := text[:max(syntax.Offset-1, 0)]
		line := bytes.Count(before, []byte("\n")) + 1
		column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
		return nil, fmt.Errorf("the body is not valid JSON: line %d, column %d: %w", line, column, err)
	}
	if err != nil {
		return nil, errors.New("the body has a number that is out of range")
	}
	return value, checkKeys(text)
}

// level is an object or array that checkKeys is inside.
type level struct {
	keys map[string]struct{} // nil in an array
	key  string
}

// checkKeys refuses a key that comes twice in one object, where encoding/json
// would keep the last in silence. The text must be valid JSON. A json.Decoder's
// tokens would do, at several times the cost of the parsing itself.
func checkKeys(text []byte) error {
	levels := make([]level, 0, 4)
	var quoted []byte
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{':
			levels = append(levels, level{keys: map[string]struct{}{}})
		case '[':
			levels = append(levels, level{})
		case '}', ']':
			levels = levels[:len(levels)-1]
		case '"':
			quoted = text[i:endOfString(text, i)]
			i += len(quoted) - 1
		case ':':
			object := &levels[len(levels)-1]
			object.key = unquote(quoted)
			if _, seen := object.keys[object.key]; seen {
				return CauseError{Cause{Field: pathOf(levels), Message: "duplicate key; give it once"}}
			}
			object.keys[object.key] = struct{}{}
		}
		if len(levels) > maxDepth {
			return fmt.Errorf("the body is nested more than %d deep", maxDepth)
		}
	}
	return nil
}

// endOfString returns the index after the quote that closes the one at start.
func endOfString(text []byte, start int) int {
	i := start + 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it has been parsed once already
	return text
}

func pathOf(levels []level) string {
	var keys []string
	for _, level := range levels {
		if level.keys != nil {
			keys = append(keys, level.key)
		}
	}
	return strings.Join(keys, ".")
}

// ParseObject reads a JSON object by the rules for a body, for a client that
// takes one from a file.
func ParseObject(text []byte) (map[string]json.RawMessage, error) {
	text, err := ToUTF8(text)
	if err == nil {
		_, err = ParseJSON(text)
	}
	if err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "the body", "it", 1))
	}
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil || object == nil {
		return nil, errors.New(`expected a JSON object, such as {"size": "large"}`)
	}
	return object, nil
}
