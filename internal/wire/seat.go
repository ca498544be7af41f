package wire

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	// MaxStudents is the longest list that an invitation takes.
	MaxStudents = 2000
	longestName = 100
)

var guestOwner = regexp.MustCompile(`^guest-[a-z0-9_-]+$`)

// Student is someone on the list of a class.
type Student struct {
	Name  string `json:"name"`
	ID    string `json:"id,omitempty" doc:"An email address or a student number. It says who this is, in place of the name."`
	Owner string `json:"owner,omitempty" doc:"The owner of their requests. Give it only to carry one over from a roster."`
}

// Seat is a guest's place in an invitation.
type Seat struct {
	Student
	Taken   bool   `json:"taken" doc:"The guest has typed a name or made a request."`
	Path    string `json:"path,omitempty" doc:"The seat's own link, after the address of Usher, while the invitation lasts."`
	Request string `json:"request,omitempty" doc:"The ID of the seat's latest request."`
	State   string `json:"state,omitempty" doc:"That request's state."`
}

// Roster is the seats of an invitation, by name.
type Roster struct {
	Total int    `json:"total"`
	Items []Seat `json:"items"`
}

// SeatName is the body of PUT /invitation/seat.
type SeatName struct {
	Name string `json:"name"`
}

// Key is the same for one student however a spreadsheet has treated the capitals,
// commas and zeros.
func (s Student) Key() string {
	key := strings.ToLower(norm.NFKC.String(cmp.Or(s.ID, s.Name)))
	if number := strings.TrimSuffix(key, ".0"); strings.Trim(number, "0123456789") == "" {
		return cmp.Or(strings.TrimLeft(number, "0"), "0")
	}
	return strings.Join(strings.Fields(strings.NewReplacer(",", " ", "’", "'").Replace(key)), " ")
}

// CleanName returns a name as one line, without the spaces that pasting adds.
func CleanName(name string) (string, error) {
	name = strings.NewReplacer("\u200b", "", "\ufeff", "").Replace(name)
	name = norm.NFC.String(strings.Join(strings.Fields(name), " "))
	switch {
	case name == "":
		return "", errors.New("the name is empty")
	case utf8.RuneCountInString(name) > longestName:
		return "", fmt.Errorf("%.30q… has more than %d characters", name, longestName)
	case strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }):
		return "", fmt.Errorf("%q has a control character; type it again", name)
	}
	return name, nil
}

// ClassList gathers students, and refuses one who cannot be told from another.
type ClassList struct {
	Students []Student
	seen     map[string]bool
}

// Add cleans a student's name and ID, and adds them to the list.
func (l *ClassList) Add(s Student) (err error) {
	if len(l.Students) == MaxStudents {
		return fmt.Errorf("a list has at most %d names; make several invitations for the same class", MaxStudents)
	}
	if s.Name, err = CleanName(s.Name); err != nil {
		return err
	}
	if s.ID = strings.TrimSpace(s.ID); s.ID != "" {
		if s.ID, err = CleanName(s.ID); err != nil {
			return err
		}
	}
	if s.Owner != "" && (len(s.Owner) > longestName || !guestOwner.MatchString(s.Owner)) {
		return fmt.Errorf("%.60q is not the owner of a guest; copy it from a roster, or leave it out", s.Owner)
	}
	key := cmp.Or(s.Owner, s.Key())
	if l.seen[key] {
		return fmt.Errorf("%q is on the list twice; if these are two people, give each an email or a student ID of their own", cmp.Or(s.Owner, s.ID, s.Name))
	}
	if l.seen == nil {
		l.seen = map[string]bool{}
	}
	l.seen[key], l.Students = true, append(l.Students, s)
	return nil
}
