// Package sheet reads the members of an array, or the list of a class, from a file as people
// and their spreadsheets save one, and makes text safe to open in a spreadsheet.
package sheet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// Sheet is what a file holds.
type Sheet struct {
	// Rows has each member's inputs, and Lines the line of the file on which each begins.
	Rows  []map[string]json.RawMessage
	Lines []int
	// Titles has the lines above the header, which were passed over.
	Titles []string
}

func (s *Sheet) add(line int, row map[string]json.RawMessage) {
	s.Rows, s.Lines = append(s.Rows, row), append(s.Lines, line)
}

// reader has what is known before a file is read.
type reader struct {
	name   string
	inputs []*templates.Input
}

func (r reader) errorAt(line int, format string, args ...any) error {
	return wire.CauseError{Cause: wire.Cause{File: r.name, Line: line, Message: fmt.Sprintf(format, args...)}}
}

// Read reads JSON Lines, or CSV whose header names some of a template's inputs.
// An error names the file and the line.
func Read(name string, data []byte, inputs []*templates.Input) (sheet Sheet, err error) {
	r := reader{name, inputs}
	text, err := r.decode(data)
	switch start := strings.TrimSpace(text); {
	case err != nil, start == "":
	case start[0] == '[' && json.Valid([]byte(start)):
		err = r.errorAt(0, "this is one JSON list; put one object on each line, as jq -c '.[]' does")
	case start[0] == '{':
		sheet, err = r.readJSONLines(text)
	default:
		sheet, err = r.readCSV(text)
	}
	if err == nil && len(sheet.Rows) == 0 {
		err = r.errorAt(0, "it has no rows, so there is nothing to run")
	}
	return sheet, err
}

// decode takes a file as UTF-8, unless its byte order mark says otherwise.
func (r reader) decode(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", r.errorAt(0, "%v", err)
	}
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return "", r.errorAt(i+1, `this is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"`)
		}
	}
	return string(data), nil
}

func (r reader) readJSONLines(text string) (sheet Sheet, _ error) {
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		row, err := wire.ParseObject([]byte(line))
		if err != nil {
			return sheet, r.errorAt(i+1, "each line must be one object, and %s", strings.Replace(err.Error(), "line 1, ", "", 1))
		}
		sheet.add(i+1, row)
	}
	return sheet, nil
}
