// Package backup copies an installation's keys out of Redis and back. The file
// does not depend on the server's own encoding, so it moves between versions,
// and between Redis and Valkey.
package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"
)

// A file is JSON values, one to a line: a header, the commands that make each
// key, and a trailer without which the file counts as cut short.
const fileVersion = 1

// Header says what a backup is of.
type Header struct {
	Version int `json:"usher_backup"`
	// Format is the version of what Usher stored.
	Format       int       `json:"format"`
	Installation string    `json:"installation"`
	Taken        time.Time `json:"taken"`
}

type trailer struct {
	Keys *int `json:"keys"`
}

// command is a name, a key without the installation's prefix, and arguments.
type command []text

var commandNames = []text{"SET", "HSET", "SADD", "ZADD", "RPUSH", "XADD", "PEXPIREAT"}

// text is a Redis string, which JSON can hold as it is only if it is UTF-8.
type text string

type binaryText struct {
	Base64 []byte `json:"base64"`
}

func (t text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(binaryText{[]byte(t)})
}

func (t *text) UnmarshalJSON(encoded []byte) error {
	if encoded[0] != '{' {
		return json.Unmarshal(encoded, (*string)(t))
	}
	var binary binaryText
	err := json.Unmarshal(encoded, &binary)
	*t = text(binary.Base64)
	return err
}

// read checks a file from end to end, passes each command to do, and returns
// its header and how many keys it has.
func read(file io.Reader, newestFormat int, do func(command) error) (Header, int, error) {
	lines := json.NewDecoder(file)
	var header Header
	if err := lines.Decode(&header); err != nil || header.Version == 0 {
		return header, 0, errors.New("this is not a file that usher backup wrote")
	}
	if header.Version > fileVersion || header.Format > newestFormat {
		return header, 0, fmt.Errorf("the backup is from a newer Usher: it has format %d, and this one reads up to %d", header.Format, newestFormat)
	}
	for number := 2; ; number++ {
		var line json.RawMessage
		if err := lines.Decode(&line); err != nil {
			return header, 0, fmt.Errorf("the backup is cut short or damaged at line %d: %w", number, err)
		}
		if end := (trailer{}); line[0] == '{' && json.Unmarshal(line, &end) == nil && end.Keys != nil {
			return header, *end.Keys, nil
		}
		var c command
		if err := json.Unmarshal(line, &c); err != nil || len(c) < 3 || !slices.Contains(commandNames, c[0]) {
			return header, 0, fmt.Errorf("the backup is damaged at line %d", number)
		}
		if err := do(c); err != nil {
			return header, 0, err
		}
	}
}
