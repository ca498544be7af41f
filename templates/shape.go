package templates

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/base/volumeref"
)

// shapeValues names the values that can change how much room a request needs,
// where, or which of its stages run.
type shapeValues struct {
	inputs []string
	owner  bool
	// volumes is set if a stage gives one.
	volumes bool
}

// Shape is the same for two requests that need the same room, so that one
// answer to "does it fit?" serves both. It is 12 characters from a-z and 0-9.
func (t *Template) Shape(bound json.RawMessage, owner string) string {
	key := append([]byte(t.Pins), 0)
	if len(t.shape.inputs) > 0 {
		fields := fieldsOf(bound)
		for _, name := range t.shape.inputs {
			key = append(append(key, fields[name]...), 0)
		}
	}
	if t.shape.owner {
		key = append(append(key, owner...), 0)
	}
	sum := sha256.Sum256(key)
	shape := strings.ToLower(base32.HexEncoding.EncodeToString(sum[:8])[:12])
	if t.shape.volumes {
		return volumeref.ShapeMark + shape[1:]
	}
	return shape
}

// findShape counts every value, except those that a job uses only for content.
// What another kind does with its config is unknown, so all of it counts.
func (b *builder) findShape() {
	for _, stage := range b.t.Stages {
		b.t.shape.volumes = b.t.shape.volumes || stage.Kind == volumeref.Kind
		stage.when.leaves(nil, func(_ []string, leaf *value) { b.addToShape(leaf) })
		stage.config.leaves(nil, func(path []string, leaf *value) {
			if stage.job != nil && (path[0] == metaKey || path[0] == payloadKey) {
				return
			}
			shapes := func(use variableUse) bool { return use.effect != onContent && use.overlaps(path[1:]) }
			if stage.job == nil || path[0] != "vars" || slices.ContainsFunc(stage.job.uses, shapes) {
				b.addToShape(leaf)
			}
		})
	}
	b.t.shape.inputs = distinct(b.t.shape.inputs)
}

func (b *builder) addToShape(leaf *value) {
	shape := &b.t.shape
	for _, traversal := range leaf.expr.Variables() {
		switch path := pathOf(traversal); {
		case path[0] == "input" && len(path) == 1:
			shape.inputs = b.t.inputNames()
		case path[0] == "input":
			shape.inputs = append(shape.inputs, path[1])
		case path[0] == "request":
			shape.owner = shape.owner || len(path) == 1 || path[1] == "owner"
		}
	}
}
