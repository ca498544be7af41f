package query

import (
	"fmt"
	"regexp"
	"strconv"
)

// These bound the work that one query can ask for.
const (
	maxQueryBytes = 4096
	maxTerms      = 32
)

var token = regexp.MustCompile(`<=|>=|[<>=()\[\],]|[^\s<>=()\[\],]+`)

// Parse reads a query. Its error says what was expected, and where.
func Parse(text string) (Expr, error) {
	if len(text) > maxQueryBytes {
		return nil, fmt.Errorf("the query is %d bytes long; the most is %d", len(text), maxQueryBytes)
	}
	p := &parser{tokens: token.FindAllString(text, -1)}
	expr := p.union()
	if p.peek() != "" {
		p.expected(`"and", "or" or the end`)
	}
	if p.err != nil {
		return nil, p.err
	}
	if terms := len(expr.Terms()); terms > maxTerms {
		return nil, fmt.Errorf("the query has %d terms; the most is %d", terms, maxTerms)
	}
	return expr, nil
}

// parser keeps its first error and from then on sees no more tokens, so the
// rules need not check after each step.
type parser struct {
	tokens []string
	at     int
	err    error
}

func (p *parser) union() Expr {
	operands := Or{p.intersection()}
	for p.accept("or") {
		operands = append(operands, p.intersection())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return operands
}

func (p *parser) intersection() Expr {
	operands := And{p.operand()}
	for p.accept("and") {
		operands = append(operands, p.operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return operands
}

func (p *parser) operand() Expr {
	switch {
	case p.accept("not"):
		return Not{Operand: p.operand()}
	case p.accept("("):
		inner := p.union()
		p.require(")")
		return inner
	default:
		return p.term()
	}
}

func (p *parser) peek() string {
	if p.err != nil || p.at == len(p.tokens) {
		return ""
	}
	return p.tokens[p.at]
}

func (p *parser) accept(word string) bool {
	if p.peek() != word {
		return false
	}
	p.at++
	return true
}

func (p *parser) require(word string) {
	if !p.accept(word) {
		p.expected(strconv.Quote(word))
	}
}

func (p *parser) expected(what string) {
	where, found := "at the start", "nothing"
	if p.at > 0 {
		where = fmt.Sprintf("after %.80q", p.tokens[p.at-1])
	}
	if p.peek() != "" {
		found = fmt.Sprintf("%.80q", p.peek())
	}
	p.fail(fmt.Errorf("expected %s %s, found %s", what, where, found))
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}
