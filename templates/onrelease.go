package templates

import "github.com/usherq/usher/internal/base/backstage"

func init() {
	backstage.RunsOnRelease = func(stage any) bool { return stage.(*Stage).onRelease }
}

// readOn takes the attribute "on" from a job stage. To any other kind, it may mean something of its own.
func (b *builder) readOn(stage *Stage) {
	on := b.text(stage.config, "on")
	if on != "" && on != "release" {
		b.add(stage.config.field("on").at, `on must be "release", not %q`, clip(on))
	}
	stage.onRelease, stage.config = on == "release", stage.config.without("on")
}

// checkOnRelease sees that what runs on release comes to an end, and that nothing earlier waits for it.
func (b *builder) checkOnRelease() {
	for _, stage := range b.t.Stages {
		if stage.onRelease && !stage.job.batch {
			b.add(stage.config.at, `stage %q runs on release, so %s must say type = "batch"`, stage.Name, stage.JobFile)
		}
		for _, parent := range stage.Parents {
			if !stage.onRelease && b.t.Stage(parent).onRelease {
				b.add(stage.config.at, "stage %q cannot depend on %q, which only runs on release", stage.Name, parent)
			}
		}
	}
	for _, output := range b.t.OutputBlocks {
		for _, reference := range output.References {
			if b.t.Stage(reference.Stage).onRelease {
				b.add(output.value.at, "output %q cannot use stage %q, which only runs on release", output.Name, reference.Stage)
			}
		}
	}
}
