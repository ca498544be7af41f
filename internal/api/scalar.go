package api

import (
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/duration"
)

// Scalar is a JSON string or number, as its text. Shell scripts and forms send
// "70" for 70, and the handler, which knows the field's name, does the parsing.
type Scalar string

// UnmarshalJSON keeps a number as it was written.
func (s *Scalar) UnmarshalJSON(text []byte) error {
	switch {
	case text[0] == '"':
		*s = Scalar(unquote(text))
	case string(text) != "null":
		*s = Scalar(text)
	}
	return nil
}

// Schema implements [huma.SchemaProvider].
func (Scalar) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeNumber}, {Type: huma.TypeBoolean}}}
}

// parseDuration takes an empty text for zero.
func parseDuration[T ~string](field string, text T) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := duration.Parse(string(text))
	if err != nil {
		return 0, invalid(field, "%v", err)
	}
	return d, nil
}

// parsePositive is parseDuration for a field in which zero makes no sense.
func parsePositive(field string, text Scalar) (time.Duration, error) {
	d, err := parseDuration(field, text)
	if err == nil && d == 0 {
		return 0, invalid(field, "expected a length of time above zero, such as 30m")
	}
	return d, err
}

func formatDuration(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func parsePriority(text Scalar) (int, error) {
	priority, err := strconv.Atoi(string(text))
	if err != nil || priority < 1 || priority > 100 {
		return 0, invalid("priority", "expected a whole number from 1 to 100, not %.40s", text)
	}
	return priority, nil
}
