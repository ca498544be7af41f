package api

import (
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/wire"
)

// scalarSchema stands for a wire.Scalar in the OpenAPI document.
type scalarSchema string

// Schema implements [huma.SchemaProvider].
func (scalarSchema) Schema(huma.Registry) *huma.Schema {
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
func parsePositive(field string, text wire.Scalar) (time.Duration, error) {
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

func parsePriority(text wire.Scalar) (int, error) {
	priority, err := strconv.Atoi(string(wire.Whole([]byte(text))))
	if err != nil || priority < 1 || priority > 100 {
		return 0, invalid("priority", "expected a whole number from 1 to 100, not %.40s", text)
	}
	return priority, nil
}
