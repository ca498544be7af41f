package sheet

import (
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"net/mail"
	"regexp"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/wire"
)

// part is what a column of a class's list holds.
type part int

const (
	wholeName part = iota
	firstName
	lastName
	email
	studentID
	owner
)

// headings are in lower case, without spaces or punctuation. A bare "id" is not
// among them: it may be the row's number, and so another student's next week.
var headings = map[part][]string{
	wholeName: {"name", "names", "fullname", "displayname", "student", "students", "studentname", "participant", "participants", "nom", "nombre", "naam"},
	firstName: {"first", "firstname", "givenname", "forename", "vorname", "prénom", "voornaam"},
	lastName:  {"last", "lastname", "familyname", "surname", "nachname", "nomdefamille", "apellido", "apellidos", "achternaam"},
	email:     {"email", "emailaddress", "mail", "studentemail", "emailadresse", "adresseemail", "courriel", "correo"},
	studentID: {"studentid", "studentnumber", "studentno", "idnumber", "username", "userid", "matrikelnummer"},
	owner:     {"owner"},
}

var notLetters = regexp.MustCompile(`\PL+`)

type row struct {
	line  int
	cells []string
}

// ReadNames reads the list of a class: a name on each line, or a table with a
// header. It also returns the lines above the header, which were passed over.
func ReadNames(name string, data []byte) (students []wire.Student, titles []string, _ error) {
	r := reader{name: name}
	text, err := r.decode(data)
	if err != nil {
		return nil, nil, err
	}
	rows, err := r.readRows(text, false)
	if err != nil {
		return nil, nil, err
	}
	var header []string
	if at := findHeadings(rows); at >= 0 {
		for _, title := range rows[:at] {
			titles = append(titles, strings.Join(filled(title.cells), " "))
		}
		header, rows = rows[at].cells, rows[at+1:]
	}
	var list wire.ClassList
	for i, row := range rows {
		if slices.Equal(row.cells, header) { // two files, one after the other
			continue
		}
		student, err := readStudent(header, row.cells)
		if err == nil && i == len(rows)-1 && strings.EqualFold(strings.TrimSuffix(filled(row.cells)[0], ":"), "total") {
			err = errors.New("the last row looks like a total; remove it")
		}
		if err == nil {
			err = list.Add(student)
		}
		if err != nil {
			return nil, nil, r.errorAt(row.line, "%v", err)
		}
	}
	if len(list.Students) == 0 {
		return nil, nil, r.errorAt(0, "it has no names")
	}
	return list.Students, titles, nil
}

// readRows returns the rows that are not blank, with their cells trimmed.
func (r reader) readRows(text string, bareQuotes bool) (rows []row, _ error) {
	records := csv.NewReader(strings.NewReader(text))
	records.Comma, records.FieldsPerRecord, records.LazyQuotes = commonestSeparator(text), -1, bareQuotes
	records.TrimLeadingSpace = records.Comma != '\t'
	for {
		cells, err := records.Read()
		switch bad, _ := errors.AsType[*csv.ParseError](err); {
		case errors.Is(err, io.EOF):
			return rows, nil
		case errors.Is(err, csv.ErrBareQuote): // Robert "Bob" Ng, as it is pasted
			return r.readRows(text, true)
		case bad != nil:
			return nil, r.errorAt(bad.StartLine, badQuotes, bad.Err)
		}
		line, _ := records.FieldPos(0)
		for i, cell := range cells {
			if bareQuotes && strings.Contains(cell, "\n") {
				return nil, r.errorAt(line, `a " is not closed on this line`)
			}
			cells[i] = strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff"))
		}
		// Excel begins with sep=, and what is copied from a chat with a fence.
		if len(filled(cells)) > 0 && !strings.HasPrefix(cells[0], "sep=") && !strings.HasPrefix(cells[0], "```") {
			rows = append(rows, row{line, cells})
		}
	}
}

// commonestSeparator is the one on the most lines. Names have commas, so those lose a tie.
func commonestSeparator(text string) rune {
	lines := func(separator rune) (n int) {
		for line := range strings.Lines(text) {
			if strings.ContainsRune(line, separator) {
				n++
			}
		}
		return n
	}
	return slices.MaxFunc([]rune("\t;|,"), func(a, b rune) int { return lines(a) - lines(b) })
}

func filled(cells []string) []string {
	return slices.DeleteFunc(slices.Clone(cells), func(cell string) bool { return cell == "" })
}

func columnOf(header []string, p part) int {
	return slices.IndexFunc(header, func(cell string) bool {
		return slices.Contains(headings[p], notLetters.ReplaceAllString(strings.ToLower(cell), ""))
	})
}

// findHeadings returns the row that is the header, or -1. A title may read like
// one, as "Students" does, so it is the first of those with the most headings.
func findHeadings(rows []row) int {
	at, most := -1, 0
	for i, row := range rows[:min(len(rows), mostTitles+1)] {
		count := 0
		for p := range headings {
			// "Student 1" is a student.
			if column := columnOf(row.cells, p); column >= 0 && !strings.ContainsAny(row.cells[column], "0123456789") {
				count++
			}
		}
		if count > most || count > 0 && count == most && i == at+1 {
			at, most = i, count
		}
	}
	return at
}

func readStudent(header, cells []string) (wire.Student, error) {
	if len(header) <= 1 {
		return readUnheaded(filled(cells))
	}
	if len(filled(cells[min(len(cells), len(header)):])) > 0 {
		return wire.Student{}, errors.New("the row has more cells than the header; put a name that has a comma in quotes")
	}
	cell := func(p part) string {
		if at := columnOf(header, p); at >= 0 && at < len(cells) {
			return fromText(cells[at])
		}
		return ""
	}
	student := wire.Student{Name: cell(wholeName), ID: cell(studentID), Owner: cell(owner)}
	if strings.Contains(cell(email), "@") {
		student.ID = cell(email)
	}
	// Beside a column for one half of the name, "Name" is the other half.
	first, last := cell(firstName), cell(lastName)
	if words := strings.Fields(student.Name); !slices.Contains(words, first) && !slices.Contains(words, last) && first+last != "" {
		student.Name = cmp.Or(first, student.Name) + " " + cmp.Or(last, student.Name)
	}
	student.Name = cmp.Or(student.Name, student.ID, student.Owner)
	return student, nil
}

// readUnheaded takes a name, perhaps in two cells, and perhaps an email address.
func readUnheaded(cells []string) (student wire.Student, _ error) {
	var name []string
	for _, cell := range cells {
		address, err := mail.ParseAddress(cell)
		switch {
		case err == nil && student.ID == "":
			student.ID, name = address.Address, append(name, filled([]string{address.Name})...)
		case len(cells) > 1 && (err == nil || len(name) == 2 || strings.ContainsAny(cell, "0123456789")):
			return student, errors.New(`it is not clear which cells are the name; put a header above them, such as "name,email" or "first name,last name,student id"`)
		default:
			name = append(name, fromText(cell))
		}
	}
	student.Name = cmp.Or(strings.Join(name, " "), student.ID)
	return student, nil
}
