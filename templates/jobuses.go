package templates

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// effect says what a value in some part of a job can change.
type effect int

const (
	// onContent changes what tasks do, but not the room that they need.
	onContent effect = iota + 1
	// onUnknown is anything not known to be one of the others.
	onUnknown
	// onSize changes how much room is needed, or where.
	onSize
)

var effects = map[string]effect{
	"env": onContent, "meta": onContent, "config": onContent, "template": onContent, "artifact": onContent, "service": onContent,
	"resources": onSize, "count": onSize, "constraint": onSize, "ephemeral_disk": onSize,
	"datacenters": onSize, "node_pool": onSize, "static": onSize,
}

// within gives the effect of a block or attribute inside one whose effect is e.
func (e effect) within(name string) effect {
	// A sidecar is a task like any other, though it is written in a service.
	if name == "connect" {
		return onUnknown
	}
	if inner, known := effects[name]; known && e == onUnknown {
		return inner
	}
	return e
}

// variableUse is one place where a job uses var.NAME or a part of it.
type variableUse struct {
	// path starts with the variable's name; empty, it stands for all of them.
	path   []string
	effect effect
	at     hcl.Range
}

// overlaps reports whether the use can read what is passed at a path in vars.
func (u variableUse) overlaps(path []string) bool {
	shared := min(len(path), len(u.path))
	return slices.Equal(path[:shared], u.path[:shared])
}

// useFinder follows variables through locals to where they take effect.
type useFinder struct {
	locals   map[string]hclsyntax.Expression
	followed map[localUse]bool
	uses     []variableUse
}

type localUse struct {
	name   string
	effect effect
}

func variableUses(file *hclsyntax.Body) []variableUse {
	f := useFinder{locals: localsOf(file), followed: map[localUse]bool{}}
	for _, b := range file.Blocks {
		// A variable's validation can refuse one request and not another.
		if b.Type != "locals" {
			f.body(b.Body, onUnknown)
		}
	}
	return f.uses
}

func localsOf(file *hclsyntax.Body) map[string]hclsyntax.Expression {
	locals := map[string]hclsyntax.Expression{}
	for _, b := range file.Blocks {
		if b.Type == "locals" {
			for name, attribute := range b.Body.Attributes {
				locals[name] = attribute.Expr
			}
		}
	}
	return locals
}

func (f *useFinder) body(body *hclsyntax.Body, outer effect) {
	for _, attribute := range attributesOf(body) {
		f.expr(attribute.Expr, outer.within(attribute.Name), attribute.NameRange)
	}
	for _, b := range body.Blocks {
		name := b.Type
		if name == "dynamic" && len(b.Labels) > 0 {
			name = b.Labels[0]
			// What it loops over may reach any part of its content.
			if each := b.Body.Attributes["for_each"]; each != nil && name == "service" {
				f.expr(each.Expr, onUnknown, each.NameRange)
			}
		}
		f.body(b.Body, outer.within(name))
	}
}

func (f *useFinder) expr(expr hclsyntax.Expression, e effect, at hcl.Range) {
	for _, traversal := range expr.Variables() {
		switch path := pathOf(traversal); {
		case path[0] == "var":
			f.uses = append(f.uses, variableUse{path[1:], e, at})
		case path[0] == "local" && len(path) == 1:
			for name := range f.locals {
				f.local(name, min(e, onUnknown), at)
			}
		case path[0] == "local" && len(path) > 2:
			// Which of the local's variables make up this part of it is not known.
			f.local(path[1], min(e, onUnknown), at)
		case path[0] == "local":
			f.local(path[1], e, at)
		}
	}
}

func (f *useFinder) local(name string, e effect, at hcl.Range) {
	if use := (localUse{name, e}); f.locals[name] != nil && !f.followed[use] {
		f.followed[use] = true
		f.expr(f.locals[name], e, at)
	}
}
