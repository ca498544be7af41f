// Package query is the registry's language: paths, and the expressions that
// select keys by their entries. It does no I/O and reads no clock.
//
//	query = all { "or" all }
//	all   = one { "and" one }
//	one   = "not" one | "(" query ")" | term
//	term  = PATH [ test ] { ( "fresh" | "valid" ) DURATION }
//	test  = ( "<" | "<=" | "=" | ">=" | ">" ) NUMBER
//	      | "in" ( "[" | "(" ) NUMBER "," NUMBER ( "]" | ")" )
//	      | "in" "box" "(" SOUTH "," WEST "," NORTH "," EAST ")"
//	      | "within" DISTANCE "of" "(" LAT "," LON ")"
package query

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"
)

// Expr is a parsed query: a Term, an And, an Or or a Not.
type Expr interface {
	// Holds evaluates the query for one key; met says whether some entry of
	// that key meets a term.
	Holds(met func(Term) bool) bool
	// Terms lists every term in the query.
	Terms() []Term
}

// And is the intersection of its operands.
type And []Expr

// Or is the union of its operands.
type Or []Expr

// Not selects the keys that its operand does not.
type Not struct{ Operand Expr }

// Term selects the keys that have an entry at or below Path. With a Range or
// an Area, the entry must be at Path itself.
type Term struct {
	Path  string
	Range *Range
	Area  Area
	// Fresh is the greatest age of the entry, and Valid the least time that it
	// must have left. Zero asks nothing.
	Fresh, Valid time.Duration
}

// Holds reports whether every operand holds.
func (a And) Holds(met func(Term) bool) bool {
	return !slices.ContainsFunc(a, func(e Expr) bool { return !e.Holds(met) })
}

// Holds reports whether any operand holds.
func (o Or) Holds(met func(Term) bool) bool {
	return slices.ContainsFunc(o, func(e Expr) bool { return e.Holds(met) })
}

// Holds reports whether the operand does not.
func (n Not) Holds(met func(Term) bool) bool { return !n.Operand.Holds(met) }

// Holds reports whether the term is met.
func (t Term) Holds(met func(Term) bool) bool { return met(t) }

// Terms lists the operands' terms.
func (a And) Terms() []Term {
	var terms []Term
	for _, operand := range a {
		terms = append(terms, operand.Terms()...)
	}
	return terms
}

// Terms lists the operands' terms.
func (o Or) Terms() []Term { return And(o).Terms() }

// Terms lists the operand's terms.
func (n Not) Terms() []Term { return n.Operand.Terms() }

// Terms lists the term itself.
func (t Term) Terms() []Term { return []Term{t} }

// Accepts reports whether an entry with this path and value meets the term,
// its times aside.
func (t Term) Accepts(path string, value json.RawMessage) bool {
	switch {
	case t.Range != nil:
		number, ok := Number(value)
		return path == t.Path && ok && t.Range.Contains(number)
	case t.Area != nil:
		position, ok := PositionOf(value)
		return path == t.Path && ok && t.Area.Contains(position)
	default:
		return Under(path, t.Path)
	}
}

// Range is an interval of numbers. An unbounded end is infinite.
type Range struct {
	Min, Max         float64
	OpenMin, OpenMax bool
}

// Contains reports whether n lies in the range.
func (r Range) Contains(n float64) bool {
	return (n > r.Min || n == r.Min && !r.OpenMin) && (n < r.Max || n == r.Max && !r.OpenMax)
}

// Number reads a JSON value that is a number.
func Number(value json.RawMessage) (float64, bool) {
	number, err := strconv.ParseFloat(string(value), 64)
	return number, err == nil && json.Valid(value)
}
