package registry

import "github.com/usherq/usher/internal/registry/query"

// Positions are ordered along a Z-curve over a grid of latitude and longitude,
// on which every aligned square is one unbroken run. Redis's GEO commands do
// the same, but stop at 85° and measure a box in metres rather than degrees.
const (
	gridBits = 26 // squares of less than a metre
	maxCells = 16 // for one box: more would fit closer but take more reads
)

// cell is a run of codes on the curve.
type cell struct{ first, last uint64 }

func row(lat float64) uint64    { return gridLine((lat + 90) / 180) }
func column(lon float64) uint64 { return gridLine((lon + 180) / 360) }

func gridLine(fraction float64) uint64 {
	return min(uint64(fraction*(1<<gridBits)), 1<<gridBits-1)
}

func interleave(row, column uint64) uint64 {
	var code uint64
	for bit := range gridBits {
		code |= (row>>bit&1)<<(2*bit+1) | (column>>bit&1)<<(2*bit)
	}
	return code
}

// cover returns the smallest squares of which maxCells are enough to hold the box.
func cover(box query.Box) []cell {
	if box.West > box.East {
		western, eastern := box, box
		western.East, eastern.West = 180, -180
		return append(cover(western), cover(eastern)...)
	}
	south, north, west, east := row(box.South), row(box.North), column(box.West), column(box.East)
	shift := 0
	for (north-south+1)*(east-west+1) > maxCells {
		south, north, west, east = south/2, north/2, west/2, east/2
		shift += 2
	}
	var cells []cell
	for r := south; r <= north; r++ {
		for c := west; c <= east; c++ {
			code := interleave(r, c)
			cells = append(cells, cell{first: code << shift, last: (code+1)<<shift - 1})
		}
	}
	return cells
}
