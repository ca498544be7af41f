package console

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// chart is a column for each of some equal steps of time.
type chart struct {
	Name, Unit string

	starts []time.Time
	values []float64
	peak   float64
}

// column is in a plot's own coordinates.
type column struct {
	X, Y, Width, Height float64
	From                time.Time
	Value               string
}

func (c *chart) add(from time.Time, value float64) {
	c.starts, c.values, c.peak = append(c.starts, from), append(c.values, value), max(c.peak, value)
}

// Peak is the value of the highest column.
func (c chart) Peak() string { return c.inUnit(c.peak) }

func (c chart) inUnit(value float64) string { return strings.TrimSpace(roughly(value) + " " + c.Unit) }

// Columns are as high as the plot at the peak, and can be seen however small their value is.
func (c chart) Columns() []column {
	const gap, least = 2, 0.5
	columns := make([]column, len(c.values))
	pitch := plotWidth / float64(len(columns))
	for i, value := range c.values {
		var height float64
		if value > 0 {
			height = max(plotHeight*value/c.peak, least)
		}
		columns[i] = column{X: float64(i)*pitch + gap/2, Y: plotHeight - height, Width: pitch - gap, Height: height, From: c.starts[i], Value: c.inUnit(value)}
	}
	return columns
}

// roughly writes an amount as a whole number or, below 100, with three digits, so that only nothing is 0.
func roughly(amount float64) string {
	if amount >= 100 {
		return count(int(math.Round(amount)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(amount, 'g', 3, 64), 64) // It was just written.
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
