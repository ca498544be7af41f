package engine

import (
	"slices"

	"github.com/usherq/usher/templates"
)

// evaluate is Template.Evaluate, but does not enable a stage on a branch that
// the request has not taken.
func evaluate(template *templates.Template, def *templates.Stage, scope templates.Scope) (templates.Instance, error) {
	g := graph{template, scope.Stages}
	if g.cutOff(def) || g.untaken(def, map[string]bool{}) {
		return templates.Instance{}, nil
	}
	return template.Evaluate(def.Name, scope)
}

// graph is a template with the outcomes of its stages so far.
type graph struct {
	template *templates.Template
	outcomes map[string]templates.Outcome
}

// cutOff reports whether a stage comes after one that failed, and not after a
// stage that stands in for that one.
func (g graph) cutOff(def *templates.Stage) bool {
	line := g.lineage(def)
	return slices.ContainsFunc(line[1:], func(ancestor *templates.Stage) bool {
		return g.outcomes[ancestor.Name].Failed && !slices.ContainsFunc(line, func(other *templates.Stage) bool {
			return slices.Contains(other.OnFailureOf, ancestor.Name) && !g.outcomes[other.Name].Skipped
		})
	})
}

// lineage lists a stage and then all its ancestors.
func (g graph) lineage(def *templates.Stage) []*templates.Stage {
	line := []*templates.Stage{def}
	for i := 0; i < len(line); i++ {
		for _, name := range line[i].Parents {
			if parent := g.template.Stage(name); !slices.Contains(line, parent) {
				line = append(line, parent)
			}
		}
	}
	return line
}

// untaken reports whether every way to a stage leads through a fall-back that
// was not needed. Known holds the stages that are already found to be so.
func (g graph) untaken(def *templates.Stage, known map[string]bool) bool {
	for _, name := range def.Parents {
		parent := g.template.Stage(name)
		if !known[name] && (!g.outcomes[name].Skipped || len(parent.OnFailureOf) == 0 && !g.untaken(parent, known)) {
			return false
		}
		known[name] = true
	}
	return len(def.Parents) > 0
}

// hasFallBack reports whether another stage runs if this one fails.
func hasFallBack(template *templates.Template, name string) bool {
	return slices.ContainsFunc(template.Stages, func(def *templates.Stage) bool { return slices.Contains(def.OnFailureOf, name) })
}
