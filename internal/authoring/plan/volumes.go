package plan

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/templates"
)

// StandIn returns what later stages are to see of a volume's stage that has not run, and false for
// any other kind. Placeholders would do for them, but not tell admission which of them mount it.
func StandIn(stage *templates.Stage, instance templates.Instance) (templates.Outcome, bool) {
	if stage.Kind != volumeref.Kind {
		return templates.Outcome{}, false
	}
	return templates.Outcome{Outputs: volume.StandIn(refOf(stage, instance))}, true
}

func refOf(stage *templates.Stage, instance templates.Instance) volumeref.Ref {
	return volumeref.Ref{Scope: volume.ReadConfig(instance.Config).Scope, Stage: stage.Name}
}

// noteVolume is told of every stage that has been sized.
func (s sizing) noteVolume(size *Size, stage *templates.Stage, instance templates.Instance) {
	if outcome, ok := StandIn(stage, instance); ok {
		ref := refOf(stage, instance)
		s.scope.Stages[stage.Name], size.Volumes = outcome, append(size.Volumes, ref)
		s.plugins[ref.String()] = volume.ReadConfig(instance.Config).Plugin
	}
	for i := range size.Stages[stage.Name] {
		d := &size.Stages[stage.Name][i]
		for _, ref := range size.Volumes {
			if _, mounts := d.HostVolumes[ref.String()]; mounts {
				d.Constraints = append(d.Constraints, NeedsPlugin(s.plugins[ref.String()]))
			}
		}
	}
}

// NeedsPlugin is met by the nodes that can make a volume with a plugin.
func NeedsPlugin(plugin string) jobs.Constraint {
	return jobs.Constraint{Attribute: "${attr." + volumeref.PluginAttribute(plugin) + "}", Operator: api.ConstraintAttributeIsSet}
}

// usesStandIn reports whether a stage's config is made of some.
func (s *Size) usesStandIn(stage *templates.Stage) bool {
	return slices.ContainsFunc(s.Volumes, func(ref volumeref.Ref) bool { return slices.Contains(stage.Parents, ref.Stage) })
}

// checkVolumes refuses a job that would look for a volume's folder on whatever node it lands on.
func (c *check) checkVolumes(stage *templates.Stage) {
	for _, path := range stage.References {
		if stage.JobFile == "" || c.described[path.Stage].Kind != volumeref.Kind || !slices.Equal(path.Path, []string{"path"}) {
			continue
		}
		if !slices.ContainsFunc(stage.References, func(r templates.Reference) bool {
			return r.Stage == path.Stage && (len(r.Path) == 0 || r.Path[0] == "name")
		}) {
			c.refuse(path.File, path.Line, "stage %q takes the path of volume %q, but nothing keeps it on that volume's node; "+
				`also pass stage.%[2]s.name, as the source of a block volume "%[2]s" { type = "host" } in its group`, stage.Name, path.Stage)
		}
	}
}
