package templates

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

var serviceFields = []string{"name", "host", "port", "address", "instances"}

// connect checks every reference, and orders the stages by them.
func (b *builder) connect() {
	for _, stage := range b.t.Stages {
		fields := stage.config.without()
		if stage.when != nil {
			fields.set("when", stage.when)
		}
		for _, key := range fields.keys {
			stage.References = append(stage.References, b.references(key, fields.fields[key])...)
		}
		for _, reference := range stage.References {
			stage.Parents = append(stage.Parents, reference.Stage)
		}
		stage.Parents, stage.Personal = distinct(stage.Parents), fields.uses("request")
		stage.HasFallBack = slices.ContainsFunc(b.t.Stages, func(other *Stage) bool { return slices.Contains(other.OnFailureOf, stage.Name) })
	}
	b.sortStages()
	for _, output := range b.t.OutputBlocks {
		output.References = b.references("value", output.value)
		output.personal = output.value.uses("request") ||
			slices.ContainsFunc(output.References, func(r Reference) bool { return b.t.Stage(r.Stage).Personal })
	}
}

// uses reports whether the value refers to anything under a root such as "request".
func (v *value) uses(root string) bool {
	found := false
	v.leaves(nil, func(_ []string, leaf *value) {
		found = found || slices.ContainsFunc(leaf.expr.Variables(), func(t hcl.Traversal) bool { return t.RootName() == root })
	})
	return found
}

// references checks the names in a value, and returns those of stages.
func (b *builder) references(field string, v *value) []Reference {
	var references []Reference
	v.leaves(nil, func(_ []string, leaf *value) {
		b.checkFunctions(leaf.expr)
		for _, traversal := range leaf.expr.Variables() {
			path, at := pathOf(traversal), traversal.SourceRange()
			if b.checkName(path, at) && path[0] == "stage" {
				references = append(references, Reference{field, path[1], path[2:], at.Filename, at.Start.Line})
			}
		}
	})
	return references
}

func (b *builder) checkFunctions(expr hclsyntax.Expression) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
			if _, known := functions()[call.Name]; !known {
				b.add(call.NameRange, "unknown function %q; %s", call.Name, suggest(call.Name, slices.Collect(maps.Keys(functions()))))
			}
		}
		return nil
	})
}

func (b *builder) checkName(path []string, at hcl.Range) bool {
	root, before := path[0], len(b.list)
	switch {
	case root == "var":
		b.add(at, "var is for job files; here, write input.NAME")
	case root != "input" && root != "request" && root != "stage":
		b.add(at, "unknown name %q; %s; text needs quotes, and Nomad's own ${…} is written $${…}", root, suggest(root, []string{"input", "request", "stage"}))
	case root == "stage" && len(path) == 1:
		b.add(at, "name the stage, as in stage.core, so that the order of stages can be known")
	case len(path) == 1:
	case root == "input" && b.t.input(path[1]) == nil:
		b.add(at, "unknown input %q; %s", path[1], suggest(path[1], b.t.inputNames()))
	case root == "request" && path[1] != "id" && path[1] != "owner":
		b.add(at, "request has no %q; %s", path[1], suggest(path[1], []string{"id", "owner"}))
	case root == "stage" && b.knownStage(path[1], at):
		b.checkService(b.t.Stage(path[1]), path[2:], at)
	}
	return len(b.list) == before && before < maxProblems
}

func (b *builder) knownStage(name string, at hcl.Range) bool {
	if b.t.merged.find("stage", name) != nil {
		return true
	}
	var names []string
	for _, stage := range b.t.merged.all("stage") {
		names = append(names, stage.name)
	}
	b.add(at, "unknown stage %q; %s", name, suggest(name, names))
	return false
}

func (b *builder) checkService(stage *Stage, path []string, at hcl.Range) {
	if stage.job == nil || len(path) < 2 || path[0] != "services" {
		return
	}
	switch label := path[1]; {
	case !stage.job.morePorts && !slices.Contains(stage.job.ports, label):
		b.add(at, "stage %q has no port labelled %q in %s; %s", stage.Name, label, stage.JobFile, suggest(label, stage.job.ports))
	case len(path) > 2 && !slices.Contains(serviceFields, path[2]):
		b.add(at, "a service has no %q; %s", path[2], suggest(path[2], serviceFields))
	}
}

// sortStages puts parents first and otherwise keeps the author's order.
func (b *builder) sortStages() {
	var sorted []*Stage
	var visit func(stage *Stage, trail []string) bool
	visit = func(stage *Stage, trail []string) bool {
		if slices.Contains(sorted, stage) {
			return true
		}
		if start := slices.Index(trail, stage.Name); start >= 0 {
			cycle := strings.Join(append(trail[start:], stage.Name), " -> ")
			b.add(lineOf(stage.File, stage.Line), "the stages wait for each other in a cycle: %s", cycle)
			return false
		}
		for _, name := range stage.Parents {
			parent := b.t.Stage(name)
			if !visit(parent, append(trail, stage.Name)) {
				return false
			}
			stage.Personal = stage.Personal || parent.Personal
		}
		sorted = append(sorted, stage)
		return true
	}
	for _, stage := range b.t.Stages {
		if !visit(stage, nil) {
			return
		}
	}
	b.t.Stages = sorted
}
