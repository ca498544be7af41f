package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/usherq/usher/internal/registry/query"
)

const (
	maxKeyBytes = 256
	// MaxValueBytes bounds an entry's JSON.
	MaxValueBytes = 16 << 10
)

// The roots under which Usher mirrors what it knows. Nobody else writes there.
const (
	NomadRoot = "nomad"
	UsherRoot = "usher"
)

// InvalidError is a refusal of something malformed.
type InvalidError struct {
	Field   string
	Message string
}

func (e *InvalidError) Error() string { return e.Message }

func invalid(field, format string, args ...any) error {
	return &InvalidError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// hierarchy is a root whose segments have one order. An entry may stop at any level.
type hierarchy struct {
	levels []string
	// lower refuses capitals, lest Lund and lund become two places.
	lower bool
}

var (
	hierarchies = map[string]hierarchy{
		"address":    {levels: []string{"COUNTRY", "REGION", "CITY", "STREET", "BUILDING", "FLOOR", "ROOM"}, lower: true},
		"owner":      {levels: []string{"OWNER", "UNIT", "TEAM", "PERSON"}},
		"capability": {levels: []string{"KIND", "FEATURE", "VARIANT", "DETAIL"}, lower: true},
	}
	countryCode = regexp.MustCompile(`^[a-z]{2}$`)
)

func checkHierarchy(path string) error {
	segments := strings.Split(path, "/")
	root, below := segments[0], segments[1:]
	h, known := hierarchies[strings.ToLower(root)]
	if !known {
		return nil
	}
	var problem string
	switch text := query.Unescape(path); {
	case root != strings.ToLower(root), h.lower && text != strings.ToLower(text):
		problem = "it must be in lower case"
	case len(below) == 0:
		problem = h.levels[0] + " is missing"
	case len(below) > len(h.levels):
		problem = "it has too many segments"
	case root == "address" && !countryCode.MatchString(below[0]):
		problem = "COUNTRY must be a two-letter code such as se"
	default:
		return nil
	}
	return invalid("path", "path %q: %s; the order is %s/%s", path, problem, strings.ToLower(root), strings.Join(h.levels, "/"))
}

func checkSubject(s Subject) error {
	if s.Key == "" || len(s.Key) > maxKeyBytes || !utf8.ValidString(s.Key) || strings.ContainsFunc(s.Key, unicode.IsControl) {
		return invalid("key", "key %.80q: a key is 1 to %d bytes of text with no control characters", s.Key, maxKeyBytes)
	}
	return nil
}

// checkPrefix returns a prefix in its one spelling. It may be empty.
func checkPrefix(prefix string) (string, error) {
	if prefix == "" {
		return "", nil
	}
	return checkPath(prefix)
}

func checkPath(text string) (string, error) {
	path, err := query.Path(text)
	if err != nil {
		return "", invalid("path", "%v", err)
	}
	return path, nil
}

func checkUnreserved(path string) error {
	if query.Under(path, NomadRoot) || query.Under(path, UsherRoot) {
		return invalid("path", "path %q: Usher itself keeps what is under %s and %s; choose another first segment", path, NomadRoot, UsherRoot)
	}
	return nil
}

// checkValue returns the value without white space, so that equal values compare equal.
func checkValue(value json.RawMessage) (json.RawMessage, error) {
	if len(value) == 0 {
		return nil, nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, value); err != nil || !utf8.Valid(value) {
		return nil, invalid("value", "the value is not JSON; text needs double quotes")
	}
	if compact.Len() > MaxValueBytes {
		return nil, invalid("value", "the value is %d bytes long; the most is %d", compact.Len(), MaxValueBytes)
	}
	if position, ok := query.PositionOf(compact.Bytes()); ok && !position.Valid() {
		return nil, invalid("value", "%s is not a position: lat runs from -90 to 90 and lon from -180 to 180", compact.Bytes())
	}
	return compact.Bytes(), nil
}

// checked returns the fact as it is stored.
func (f Fact) checked() (Fact, error) {
	var err error
	if f.Path, err = checkPath(f.Path); err != nil {
		return f, err
	}
	if f.Value, err = checkValue(f.Value); err != nil {
		return f, err
	}
	if f.TTL != 0 && f.TTL < time.Millisecond {
		return f, invalid("ttl", "a time to live of %s is too short; give at least 1ms, or none for an entry that stays", f.TTL)
	}
	return f, checkHierarchy(f.Path)
}
