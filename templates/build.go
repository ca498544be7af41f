package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/duration"
)

// builder turns a merged document into a Template, checking all that can be
// checked without Nomad and the modules.
type builder struct {
	problems
	t         *Template
	constants *evaluator
	jobs      map[string]*jobFile
}

func build(t *Template) error {
	b := &builder{t: t, constants: newEvaluator(maxWork, nil), jobs: map[string]*jobFile{}}
	// Each step relies on those before it, and would only echo their problems.
	for _, step := range []func(){b.blocks, b.connect, b.checkOnRelease, b.checkJobs, b.findPayloads, b.pool, b.findShape, b.warn} {
		if step(); len(b.list) > 0 {
			break
		}
	}
	return b.err()
}

func (b *builder) blocks() {
	t := b.t
	t.Repair, t.RepairAttempts, t.OnFailure = true, 3, map[string]failure.Rule{}
	if stages := t.merged.all("stage"); len(stages) > maxStages {
		b.add(stages[maxStages].body.at, "the template has more than the limit of %d stages", maxStages)
		return
	}
	if len(t.merged.all("template")) == len(t.merged.blocks) && !t.merged.hasSettings() {
		b.add(lineOf(mainFile, 1), `the template has no stage; add one such as: stage "job" "web" { file = "web.nomad.hcl" }`)
	}
	for _, block := range t.merged.blocks {
		switch block.keyword {
		case "template":
			b.settings(block.body)
		case "input":
			t.Inputs = append(t.Inputs, b.input(block))
		case "stage":
			t.Stages = append(t.Stages, b.stage(block))
		case "output":
			t.OutputBlocks = append(t.OutputBlocks, b.output(block))
		case "lease":
			b.lease(block.body)
		case "preemptible":
			b.preemptible(block.body)
		case "on_failure":
			t.OnFailure[block.name] = b.rule(block.body)
		}
	}
}

// hasSettings reports whether the template block holds anything worth importing.
func (d *document) hasSettings() bool {
	b := d.find("template", "")
	return b != nil && len(b.body.without("description").keys) > 0
}

func (b *builder) settings(body *value) {
	b.t.Description = b.text(body, "description")
	b.execRule(body)
	if repair, ok := b.constant(body, "repair", cty.Bool); ok {
		b.t.Repair = repair.True()
	}
	if body.field("repair_attempts") != nil {
		b.t.RepairAttempts = b.count(body, "repair_attempts", 0, 1000)
	}
	if options, ok := b.constant(body, "manticore_options", cty.DynamicPseudoType); ok {
		b.t.ManticoreOptions = encodeJSON(plain(options))
	}
}

func (b *builder) rule(body *value) failure.Rule {
	rule := failure.Rule{Class: failure.Class(b.text(body, "class")), Attempts: b.count(body, "attempts", 1, 1000)}
	if rule.Class != "" && !rule.Class.Valid() {
		classes := []string{string(failure.Permanent), string(failure.Pending), string(failure.Restart), string(failure.Requeue)}
		b.add(body.field("class").at, "unknown class %q; %s", rule.Class, suggest(string(rule.Class), classes))
	}
	return rule
}

func (b *builder) output(block *block) *Output {
	output := &Output{
		Name:        block.name,
		Description: b.text(block.body, "description"),
		Sensitive:   b.flag(block.body, "sensitive"),
		value:       block.body.field("value"),
	}
	if output.value == nil {
		b.add(block.body.at, "output %q has no value", block.name)
	}
	return output
}

func (b *builder) pool() {
	block := b.t.merged.find("pool", "")
	if block == nil {
		return
	}
	body := block.body
	pool := &Pool{Size: b.count(body, "size", 0, maxPoolSize)}
	pool.Max = max(pool.Size, b.count(body, "max", pool.Size, maxPoolSize))
	sets, at := []map[string]json.RawMessage{nil}, body.at
	if listed, ok := b.constant(body, "inputs", cty.DynamicPseudoType); ok {
		at = body.field("inputs").at
		if err := json.Unmarshal(encodeJSON(plain(listed)), &sets); err != nil || len(sets) == 0 {
			b.add(at, `inputs must be a list of sets of inputs, such as [{ size = "small" }, { size = "large" }]`)
			return
		}
	}
	for _, set := range sets {
		bound, err := b.t.bind(set)
		if err != nil {
			b.add(at, "the pool's environments cannot be made: %s", err)
		} else if !slices.ContainsFunc(pool.Inputs, func(other json.RawMessage) bool { return bytes.Equal(other, bound) }) {
			pool.Inputs = append(pool.Inputs, bound)
		}
	}
	b.t.Pool = pool
}

// constant evaluates an attribute that may not depend on a request. It reports
// false if the attribute is absent, null or wrong.
func (b *builder) constant(body *value, key string, want cty.Type) (cty.Value, bool) {
	v := body.field(key)
	if v == nil {
		return cty.NilVal, false
	}
	val, err := v.build(nil, func(_ []string, leaf *value) (cty.Value, error) {
		if uses := leaf.expr.Variables(); len(uses) > 0 {
			return cty.NilVal, problemAt(leaf.at, "%s must be a constant, but refers to %q; text needs quotes", key, strings.Join(pathOf(uses[0]), "."))
		}
		return b.constants.run(leaf.metered)
	})
	if err == nil {
		val, _ = val.UnmarkDeep()
		val, err = convert.Convert(val, want)
	}
	switch {
	case errors.As(err, new(*Error)):
		b.addError(v.at, err)
	case err != nil:
		b.add(v.at, "%s: %s", key, err)
	case !val.IsWhollyKnown() || val.Type() == cty.Number && !val.IsNull() && !inRange(val.AsBigFloat()):
		b.add(v.at, "%s has no usable value", key)
	default:
		return val, !val.IsNull()
	}
	return cty.NilVal, false
}

func (b *builder) text(body *value, key string) string {
	if val, ok := b.constant(body, key, cty.String); ok {
		return val.AsString()
	}
	return ""
}

func (b *builder) flag(body *value, key string) bool {
	val, ok := b.constant(body, key, cty.Bool)
	return ok && val.True()
}

func (b *builder) count(body *value, key string, least, most int) int {
	val, ok := b.constant(body, key, cty.Number)
	if !ok {
		return 0
	}
	number, accuracy := val.AsBigFloat().Int64()
	if accuracy != big.Exact || number < int64(least) || number > int64(most) {
		b.add(body.field(key).at, "%s must be a whole number from %d to %d", key, least, most)
		return 0
	}
	return int(number)
}

func (b *builder) duration(body *value, key string) time.Duration {
	val, ok := b.constant(body, key, cty.String)
	if !ok {
		return 0
	}
	length, err := duration.ParseWithUnit(val.AsString())
	if err != nil || length < 0 {
		b.add(body.field(key).at, `%s: %q is not a duration such as "30s", "5m" or "48h"`, key, clip(val.AsString()))
	}
	return length
}
