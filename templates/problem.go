package templates

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"

	"github.com/usherq/usher/internal/base/excerpt"
)

// The errors of a Store, which wraps them with the names concerned.
var (
	// ErrNotFound means that there is no such template, revision or tag.
	ErrNotFound = errors.New("not found")
	// ErrRetracted means that the revision, or one that it imports, is retracted.
	ErrRetracted = errors.New("retracted")
	// ErrConflict means that someone else has pushed since IfMatch was read.
	ErrConflict = errors.New("conflict")
	// ErrInvalid means that a name, tag or other argument is malformed.
	ErrInvalid = errors.New("invalid")
)

// refusal is one of the errors above with a message of its own.
type refusal struct {
	kind    error
	message string
}

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// Problem is one thing that is wrong with a template.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// String gives the problem as "file:line: message".
func (p Problem) String() string {
	switch {
	case p.File == "":
		return p.Message
	case p.Line == 0:
		return p.File + ": " + p.Message
	default:
		return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
	}
}

// Error says why a template is refused.
type Error struct {
	Problems []Problem
}

// Error gives one line for each problem.
func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, problem := range e.Problems {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// InputError says why a client's value is refused.
type InputError struct {
	// Field is the input's name, followed by the path within it, if any.
	Field string
	// Message is a whole sentence, which names the field.
	Message string
}

// Error gives the message.
func (e *InputError) Error() string { return e.Message }

// problems collects what is wrong, so that an author sees it all at once.
type problems struct {
	list []Problem
}

func (p *problems) add(at hcl.Range, format string, args ...any) {
	problem := Problem{at.Filename, at.Start.Line, fmt.Sprintf(format, args...)}
	if len(p.list) < maxProblems && !slices.Contains(p.list, problem) {
		p.list = append(p.list, problem)
	}
}

func (p *problems) addDiagnostics(at hcl.Range, diags hcl.Diagnostics) {
	for _, diag := range diags {
		where := at
		if diag.Subject != nil {
			where = *diag.Subject
		}
		p.add(where, "%s", strings.TrimSuffix(diag.Summary+": "+diag.Detail, ": "))
	}
}

func (p *problems) addError(at hcl.Range, err error) {
	var refused *Error
	if !errors.As(err, &refused) {
		p.add(at, "%s", err)
		return
	}
	for _, problem := range refused.Problems {
		p.add(lineOf(problem.File, problem.Line), "%s", problem.Message)
	}
}

func (p *problems) err() error {
	if len(p.list) == 0 {
		return nil
	}
	return &Error{p.list}
}

func problemAt(at hcl.Range, format string, args ...any) error {
	return &Error{[]Problem{{at.Filename, at.Start.Line, fmt.Sprintf(format, args...)}}}
}

func lineOf(file string, line int) hcl.Range {
	return hcl.Range{Filename: file, Start: hcl.Pos{Line: line}}
}

// suggest ends a message about a name that is not among the choices.
func suggest(name string, choices []string) string {
	const longestList = 20
	if len(choices) == 0 {
		return "there are none"
	}
	choices = slices.Sorted(slices.Values(choices))
	list := "the choices are " + strings.Join(choices[:min(len(choices), longestList)], ", ")
	if len(choices) > longestList {
		list += " and more"
	}
	if near := nearest(name, choices); near != "" {
		return fmt.Sprintf("did you mean %q? (%s)", near, list)
	}
	return list
}

func nearest(name string, choices []string) string {
	best, limit := "", min(3, len(name)/2+1)
	for _, choice := range choices {
		if len(name) > len(choice)+limit {
			continue
		}
		if distance := levenshtein.Distance(strings.ToLower(name), strings.ToLower(choice), nil); distance <= limit {
			best, limit = choice, distance-1
		}
	}
	return best
}

// clip shortens a client's text for use in a message.
func clip(text string) string { return excerpt.Of(text, 80) }
