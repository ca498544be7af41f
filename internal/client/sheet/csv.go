package sheet

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/templates"
)

const (
	// separators can be told from a header, since no input's name has one.
	separators = ",;\t|"
	// mostTitles is how many lines may stand above the header.
	mostTitles = 20
)

const badQuotes = `%v; put a value that has a " in quotes, and write that " twice`

var (
	decimalComma = regexp.MustCompile(`^[-+]?\d+,\d+([eE][-+]?\d+)?$`)
	// thousands reads as one number in some countries, and as a thousand times less in others.
	thousands = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
)

func (r reader) readCSV(text string) (sheet Sheet, _ error) {
	above, titles := r.findHeader(text)
	sheet.Titles = titles
	body := strings.SplitAfterN(text, "\n", above+1)[above]
	header, _, _ := strings.Cut(body, "\n")
	records := csv.NewReader(strings.NewReader(body))
	records.FieldsPerRecord = -1
	if at := strings.IndexAny(header, separators); at >= 0 {
		records.Comma = rune(header[at])
		// Only a file that was typed with spaces between its columns loses those before a value.
		records.TrimLeadingSpace = records.Comma != '\t' && strings.HasPrefix(header[at+1:], " ")
	}
	var names []string
	var columns []*templates.Input
	for {
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return sheet, nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return sheet, r.errorAt(above+bad.StartLine, badQuotes, bad.Err)
		}
		line, _ := records.FieldPos(0)
		switch line += above; {
		case strings.TrimSpace(strings.Join(cells, "")) == "":
		case columns == nil:
			names = cells
			columns, err = r.readHeader(line, cells)
		case len(cells) > 1 && slices.Equal(cells, names): // two files, one after the other
		case cells[0] == "Total" && slices.Contains(cells, "") && strings.TrimSpace(body[records.InputOffset():]) == "":
			err = r.errorAt(line, "the last row looks like a total; remove it, or fill in its empty cells if it is a member")
		default:
			var row map[string]json.RawMessage
			row, err = r.readRow(line, columns, cells, records.Comma)
			sheet.add(line, row)
		}
		if err != nil {
			return sheet, err
		}
	}
}

// findHeader counts the lines above the first that names an input, and returns those that are not
// blank. Only a title may stand there, and never a row of several cells, which could be data.
func (r reader) findHeader(text string) (above int, titles []string) {
	for line := range strings.Lines(text) {
		cells := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(separators+"\r\n", c) })
		cells = slices.DeleteFunc(cells, func(cell string) bool { return strings.Trim(cell, `" `) == "" })
		switch {
		case slices.ContainsFunc(cells, func(cell string) bool { return r.input(strings.Trim(cell, `" `)) != nil }):
			return above, titles
		case len(cells) > 1 || above == mostTitles:
			return 0, nil
		case len(cells) == 1 && !strings.HasPrefix(cells[0], "sep="): // Excel's own first line
			titles = append(titles, cells[0])
		}
		above++
	}
	return 0, nil
}

// input finds the input that a column is for, also by a heading such as "Batch size" for batch_size.
func (r reader) input(heading string) *templates.Input {
	heading = strings.Join(strings.Fields(heading), "_")
	i := slices.IndexFunc(r.inputs, func(in *templates.Input) bool { return in.Name == heading })
	if i < 0 {
		i = slices.IndexFunc(r.inputs, func(in *templates.Input) bool { return strings.EqualFold(in.Name, heading) })
	}
	if i < 0 {
		return nil
	}
	return r.inputs[i]
}

// readHeader gives nil for a column with no name.
func (r reader) readHeader(line int, cells []string) ([]*templates.Input, error) {
	columns := make([]*templates.Input, len(cells))
	for i, cell := range cells {
		in := r.input(cell)
		switch {
		case strings.TrimSpace(cell) == "":
		case in == nil:
			return nil, r.errorAt(line, "the header names the inputs, and the template has no input %.60q%s", cell, r.suggest(cell))
		case slices.Contains(columns, in):
			return nil, r.errorAt(line, "there are two columns for the input %q", in.Name)
		}
		columns[i] = in
	}
	return columns, nil
}

func (r reader) suggest(heading string) string {
	var names []string
	for _, in := range r.inputs {
		names = append(names, in.Name)
	}
	if hint := spelling.DidYouMean(heading, names); hint != "" || len(names) == 0 {
		return hint
	}
	return "; its inputs are " + strings.Join(names, ", ")
}

// readRow gives each value as text, which the server reads as the input's type. An empty cell gives none.
func (r reader) readRow(line int, columns []*templates.Input, cells []string, separator rune) (map[string]json.RawMessage, error) {
	for _, in := range columns[min(len(cells), len(columns)):] {
		if in != nil {
			return nil, r.errorAt(line, "the row ends before the column %q; to leave a value out, keep its %q", in.Name, separator)
		}
	}
	row := map[string]json.RawMessage{}
	for i, cell := range cells {
		trimmed := strings.TrimSpace(cell)
		switch {
		case trimmed == "":
			continue
		case i >= len(columns) || columns[i] == nil:
			return nil, r.errorAt(line, "column %d has a value but no name in the header; put a value that has a %q in quotes", i+1, separator)
		case columns[i].Type != "number" || separator != ';':
		// Spreadsheets write semicolons where the comma is the decimal mark.
		case thousands.MatchString(trimmed):
			return nil, r.errorAt(line, "input %q could be a fraction or thousands; write it without the mark, or with a 0 at its end", columns[i].Name)
		case decimalComma.MatchString(trimmed):
			cell = strings.Replace(trimmed, ",", ".", 1)
		}
		row[columns[i].Name], _ = json.Marshal(cell) // any string encodes
	}
	return row, nil
}
