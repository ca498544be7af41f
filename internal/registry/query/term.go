package query

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/duration"
)

func (p *parser) term() Term {
	term := Term{Path: p.path()}
	switch {
	case p.accept("within"):
		term.Area = p.circle()
	case !p.accept("in"):
		term.Range = p.comparison()
	case p.accept("box"):
		term.Area = p.box()
	default:
		term.Range = p.interval()
	}
	for {
		switch {
		case term.Fresh == 0 && p.accept("fresh"):
			term.Fresh = p.duration()
		case term.Valid == 0 && p.accept("valid"):
			term.Valid = p.duration()
		default:
			return term
		}
	}
}

func (p *parser) path() string {
	word := p.peek()
	if word == "" || word == "and" || word == "or" || strings.ContainsAny(word, "<>=()[],") {
		p.expected("a path such as address/se")
		return ""
	}
	p.at++
	path, err := Path(word)
	p.fail(err)
	return path
}

// comparison returns nil if none follows.
func (p *parser) comparison() *Range {
	switch operator := p.peek(); operator {
	case "<", "<=":
		p.at++
		return &Range{Min: math.Inf(-1), Max: p.number(), OpenMax: operator == "<"}
	case ">", ">=":
		p.at++
		return &Range{Min: p.number(), Max: math.Inf(1), OpenMin: operator == ">"}
	case "=":
		p.at++
		n := p.number()
		return &Range{Min: n, Max: n}
	default:
		return nil
	}
}

func (p *parser) interval() *Range {
	r := &Range{OpenMin: p.accept("(")}
	if !r.OpenMin && !p.accept("[") {
		p.expected("a range such as [1, 10) or box(SOUTH, WEST, NORTH, EAST)")
	}
	r.Min = p.number()
	p.require(",")
	r.Max = p.number()
	if r.OpenMax = p.accept(")"); !r.OpenMax {
		p.require("]")
	}
	if r.Min > r.Max {
		p.fail(fmt.Errorf("the range from %v to %v is backwards; put the smaller number first", r.Min, r.Max))
	}
	return r
}

func (p *parser) box() Box {
	p.require("(")
	from := p.position()
	p.require(",")
	to := p.position()
	p.require(")")
	if from.Lat > to.Lat {
		p.fail(errors.New("the box is upside down; write box(SOUTH, WEST, NORTH, EAST)"))
	}
	return Box{South: from.Lat, West: from.Lon, North: to.Lat, East: to.Lon}
}

func (p *parser) circle() Circle {
	metres := p.distance()
	p.require("of")
	p.require("(")
	centre := p.position()
	p.require(")")
	return Circle{Centre: centre, Metres: metres}
}

func (p *parser) position() Position {
	lat := p.number()
	p.require(",")
	position := Position{Lat: lat, Lon: p.number()}
	if !position.Valid() {
		p.fail(fmt.Errorf("%v, %v is not a latitude (-90 to 90) and a longitude (-180 to 180)", position.Lat, position.Lon))
	}
	return position
}

func (p *parser) number() float64 {
	n, ok := finite(p.peek())
	if !ok {
		p.expected("a number")
		return 0
	}
	p.at++
	return n
}

func (p *parser) distance() float64 {
	digits, hasUnit := strings.CutSuffix(p.peek(), "m")
	digits, kilo := strings.CutSuffix(digits, "k")
	n, ok := finite(digits)
	if !hasUnit || !ok || n < 0 {
		p.expected("a distance such as 500m or 25km")
		return 0
	}
	p.at++
	if kilo {
		return n * 1000
	}
	return n
}

func (p *parser) duration() time.Duration {
	d, err := duration.ParseWithUnit(p.peek())
	if err != nil || d <= 0 {
		p.expected("a duration such as 30s or 2h")
		return 0
	}
	p.at++
	return d
}

func finite(word string) (float64, bool) {
	n, err := strconv.ParseFloat(word, 64)
	return n, err == nil && !math.IsInf(n, 0) && !math.IsNaN(n)
}
