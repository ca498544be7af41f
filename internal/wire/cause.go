package wire

import "fmt"

// Cause is one mistake in a call, and where it is.
type Cause struct {
	Field   string `json:"field,omitempty" example:"inputs.size"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (c Cause) String() string {
	switch {
	case c.File != "" && c.Line > 0:
		return fmt.Sprintf("%s:%d: %s", c.File, c.Line, c.Message)
	case c.File != "":
		return c.File + ": " + c.Message
	case c.Field != "":
		return c.Field + ": " + c.Message
	}
	return c.Message
}

// CauseError is a Cause as an error.
type CauseError struct{ Cause }

func (e CauseError) Error() string { return e.String() }
