package query

import (
	"encoding/json"
	"math"
)

const (
	earthRadius = 6371008.8 // the mean, in metres
	radians     = math.Pi / 180
)

// Position is a point on the Earth, in degrees.
type Position struct {
	Lat float64 `json:"lat"`
	Lon float64 `json:"lon"`
}

// PositionOf reads a JSON value that is an object with the numbers "lat" and "lon".
func PositionOf(value json.RawMessage) (Position, bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil {
		return Position{}, false
	}
	lat, hasLat := Number(fields["lat"])
	lon, hasLon := Number(fields["lon"])
	return Position{Lat: lat, Lon: lon}, hasLat && hasLon
}

// Valid reports whether the position is on the map.
func (p Position) Valid() bool { return math.Abs(p.Lat) <= 90 && math.Abs(p.Lon) <= 180 }

// Area is a Box or a Circle.
type Area interface {
	Contains(p Position) bool
	// Bounds is a box that holds the whole area.
	Bounds() Box
}

// Box is the area between two parallels and two meridians, edges included. If
// West is greater than East it spans the 180th meridian.
type Box struct{ South, West, North, East float64 }

// Contains reports whether p is in the box.
func (b Box) Contains(p Position) bool {
	if p.Lat < b.South || p.Lat > b.North {
		return false
	}
	if b.West > b.East {
		return p.Lon >= b.West || p.Lon <= b.East
	}
	return p.Lon >= b.West && p.Lon <= b.East
}

// Bounds is the box itself.
func (b Box) Bounds() Box { return b }

// Circle is the area within a great-circle distance of a point.
type Circle struct {
	Centre Position
	Metres float64
}

// Contains reports whether p is in the circle, by the haversine formula.
func (c Circle) Contains(p Position) bool {
	north := math.Sin((p.Lat - c.Centre.Lat) * radians / 2)
	east := math.Sin((p.Lon - c.Centre.Lon) * radians / 2)
	h := north*north + math.Cos(p.Lat*radians)*math.Cos(c.Centre.Lat*radians)*east*east
	return 2*earthRadius*math.Asin(math.Sqrt(min(h, 1))) <= c.Metres
}

// Bounds is a box around the circle, a metre too wide so that rounding cannot
// cut off its edge.
func (c Circle) Bounds() Box {
	angle := (c.Metres + 1) / earthRadius
	south, north := c.Centre.Lat-angle/radians, c.Centre.Lat+angle/radians
	if south <= -90 || north >= 90 {
		// Every meridian passes through a circle that holds a pole.
		return Box{South: max(south, -90), West: -180, North: min(north, 90), East: 180}
	}
	half := math.Asin(min(math.Sin(angle)/math.Cos(c.Centre.Lat*radians), 1)) / radians
	return Box{
		South: south, West: math.Remainder(c.Centre.Lon-half, 360),
		North: north, East: math.Remainder(c.Centre.Lon+half, 360),
	}
}
