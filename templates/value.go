package templates

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// origin is the revision in which something is written.
type origin struct {
	// pin is "name:3", and imported says that it is not the template itself.
	pin      string
	imported bool
	source   sourceReader
}

// label names one of the revision's files in messages.
func (o origin) label(file string) string {
	if o.imported {
		return o.pin + "/" + file
	}
	return file
}

// A value is a block's body or an attribute, not yet evaluated. An object that
// is written out is kept field by field, so that an import can be overridden in
// part; any other expression is a leaf.
type value struct {
	at     hcl.Range
	origin origin

	// Of an object:
	keys   []string
	fields map[string]*value

	// Of a leaf:
	expr    hclsyntax.Expression
	metered hclsyntax.Expression
	text    string
}

func newObject(at hcl.Range, from origin) *value {
	return &value{at: at, origin: from, fields: map[string]*value{}}
}

func newLeaf(expr hclsyntax.Expression, text string, from origin) *value {
	return &value{at: expr.Range(), origin: from, expr: expr, metered: metered(expr), text: text}
}

func (v *value) isObject() bool { return v.expr == nil }

// field returns an object's field, or nil.
func (v *value) field(key string) *value {
	if v == nil {
		return nil
	}
	return v.fields[key]
}

func (v *value) set(key string, field *value) {
	if v.fields[key] == nil {
		v.keys = append(v.keys, key)
	}
	v.fields[key] = field
}

// without returns a copy of an object that lacks some keys.
func (v *value) without(keys ...string) *value {
	rest := newObject(v.at, v.origin)
	for _, key := range v.keys {
		if !slices.Contains(keys, key) {
			rest.set(key, v.fields[key])
		}
	}
	return rest
}

// overlay returns v with another value on top: objects merge, and anything
// else replaces.
func (v *value) overlay(top *value) *value {
	if v == nil || !v.isObject() || !top.isObject() {
		return top
	}
	merged := v.without()
	merged.at, merged.origin = top.at, top.origin
	for _, key := range top.keys {
		merged.set(key, v.fields[key].overlay(top.fields[key]))
	}
	return merged
}

// leaves visits each leaf with the keys that lead to it.
func (v *value) leaves(path []string, visit func(path []string, leaf *value)) {
	if v == nil {
		return
	}
	if !v.isObject() {
		visit(path, v)
	}
	for _, key := range v.keys {
		v.fields[key].leaves(append(slices.Clip(path), key), visit)
	}
}

// build evaluates the value, with a function that evaluates one leaf.
func (v *value) build(path []string, evaluate func(path []string, leaf *value) (cty.Value, error)) (_ cty.Value, err error) {
	if !v.isObject() {
		return evaluate(path, v)
	}
	fields := make(map[string]cty.Value, len(v.keys))
	for _, key := range v.keys {
		if fields[key], err = v.fields[key].build(append(slices.Clip(path), key), evaluate); err != nil {
			return cty.DynamicVal, err
		}
	}
	return cty.ObjectVal(fields), nil
}

func (e *evaluator) value(v *value) (cty.Value, error) {
	return v.build(nil, func(_ []string, leaf *value) (cty.Value, error) { return e.run(leaf.metered) })
}
