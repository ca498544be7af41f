package templates

import (
	"slices"
)

// cutOff reports whether a stage comes after one that failed, and not after a
// stage that stands in for that one.
func (r *run) cutOff(stage *Stage) bool {
	line := r.lineage(stage)
	return slices.ContainsFunc(line[1:], func(ancestor *Stage) bool {
		return r.scope.Stages[ancestor.Name].Failed && !slices.ContainsFunc(line, func(other *Stage) bool {
			return slices.Contains(other.OnFailureOf, ancestor.Name) && !r.scope.Stages[other.Name].Skipped
		})
	})
}

// lineage lists a stage and then all its ancestors.
func (r *run) lineage(stage *Stage) []*Stage {
	line := []*Stage{stage}
	for i := 0; i < len(line); i++ {
		for _, name := range line[i].Parents {
			if parent := r.t.Stage(name); !slices.Contains(line, parent) {
				line = append(line, parent)
			}
		}
	}
	return line
}

// untaken reports whether every way to a stage leads through a fall-back that
// was not needed. Known holds the stages that are already found to be so.
func (r *run) untaken(stage *Stage, known map[string]bool) bool {
	for _, name := range stage.Parents {
		parent := r.t.Stage(name)
		if !known[name] && (!r.scope.Stages[name].Skipped || len(parent.OnFailureOf) == 0 && !r.untaken(parent, known)) {
			return false
		}
		known[name] = true
	}
	return len(stage.Parents) > 0
}
