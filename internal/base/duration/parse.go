// Package duration reads a length of time as the API and the command line take it, and compares times.
package duration

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const longest = 10 * 365 * 24 * time.Hour

// Parse reads 90s, 1h30m, 7d or a number of seconds.
func Parse(text string) (time.Duration, error) {
	number, unit := text, time.Second
	if days, found := strings.CutSuffix(number, "d"); found {
		number, unit = days, 24*time.Hour
	}
	d, err := time.ParseDuration(text)
	if n, numberErr := strconv.ParseFloat(number, 64); numberErr == nil && math.Abs(n*float64(unit)) <= float64(longest) {
		d, err = time.Duration(n*float64(unit)), nil
	}
	if err != nil || d < 0 || d > longest {
		return 0, fmt.Errorf("%.40q is not a length of time; give one like 90s, 2h or 7d", text)
	}
	return d, nil
}

// ParseWithUnit is time.ParseDuration that also reads 7d. It is for where a bare number would more likely be a slip than mean seconds.
func ParseWithUnit(text string) (time.Duration, error) {
	if strings.HasSuffix(text, "d") {
		return Parse(text)
	}
	return time.ParseDuration(text)
}
