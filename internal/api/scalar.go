package api

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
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

const longestDuration = 10 * 365 * 24 * time.Hour

// parseDuration reads 90s, 1h30m, 7d or a number of seconds. Empty is zero.
func parseDuration[T ~string](field string, text T) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	number, unit := string(text), time.Second
	if days, found := strings.CutSuffix(number, "d"); found {
		number, unit = days, 24*time.Hour
	}
	d, err := time.ParseDuration(string(text))
	if n, numberErr := strconv.ParseFloat(number, 64); numberErr == nil && math.Abs(n*float64(unit)) <= float64(longestDuration) {
		d, err = time.Duration(n*float64(unit)), nil
	}
	if err != nil || d < 0 || d > longestDuration {
		return 0, invalid(field, "%.40q is not a length of time; give one like 90s, 2h or 7d", text)
	}
	return d, nil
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
