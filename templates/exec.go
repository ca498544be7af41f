package templates

import (
	"encoding/json"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() {
	backstage.ExecRuleOf = func(t any) backstage.ExecRule { return t.(*Template).exec }
}

// execRule reads exec in the template block: true, false, or a list of stages.
func (b *builder) execRule(body *value) {
	given, ok := b.constant(body, "exec", cty.DynamicPseudoType)
	if !ok {
		return
	}
	rule, text, at := &b.t.exec, encodeJSON(plain(given)), body.field("exec").at
	if json.Unmarshal(text, &rule.All) != nil && json.Unmarshal(text, &rule.Stages) != nil {
		b.add(at, `exec must be true, false, or a list of stages' names such as ["web"]`)
		return
	}
	var names []string
	for _, stage := range b.t.merged.all("stage") {
		names = append(names, stage.name)
	}
	for _, name := range rule.Stages {
		if !slices.Contains(names, name) {
			b.add(at, "exec: there is no stage %q; %s", clip(name), suggest(name, names))
		}
	}
}
