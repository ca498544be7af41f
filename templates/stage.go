package templates

import (
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// stageKeys are the attributes that Usher reads itself. The rest is the kind's.
var stageKeys = []string{"after", "when", "on_failure_of", "timeout", "retries"}

func (b *builder) stage(block *block) *Stage {
	body := block.body
	stage := &Stage{
		Name: block.name, Kind: block.kind, File: body.at.Filename, Line: body.at.Start.Line,
		OnFailureOf: b.stageList(body, "on_failure_of"),
		Timeout:     b.duration(body, "timeout"),
		Retries:     b.count(body, "retries", 0, 100),
		config:      body.without(stageKeys...),
		when:        body.field("when"),
	}
	stage.Parents = append(b.stageList(body, "after"), stage.OnFailureOf...)
	if stage.Kind == jobKind {
		b.readOn(stage)
		b.loadJob(stage)
		quoteRequirements(stage.config)
	}
	return stage
}

// stageList reads an attribute such as after = [stage.a, stage.b].
func (b *builder) stageList(body *value, key string) []string {
	list := body.field(key)
	if list == nil {
		return nil
	}
	const help = "%s must be a list of stages, such as [stage.core]"
	tuple, ok := list.expr.(*hclsyntax.TupleConsExpr)
	if !ok {
		b.add(list.at, help, key)
		return nil
	}
	var names []string
	for _, expr := range tuple.Exprs {
		var path []string
		if reference, ok := expr.(*hclsyntax.ScopeTraversalExpr); ok {
			path = pathOf(reference.Traversal)
		}
		if len(path) != 2 || path[0] != "stage" {
			b.add(expr.Range(), help, key)
		} else if b.knownStage(path[1], expr.Range()) {
			names = append(names, path[1])
		}
	}
	return names
}

// loadJob reads a job stage's file from the revision that names it.
func (b *builder) loadJob(stage *Stage) {
	if source := stage.config.field("source"); source != nil {
		b.add(source.at, `a job stage names its job file with "file", not "source"`)
		return
	}
	written, ok := b.constant(stage.config, "file", cty.String)
	if !ok {
		hint := ""
		if near := nearest("file", stage.config.keys); near != "" && near != "file" {
			hint = `; did you mean "file" for "` + near + `"?`
		}
		b.add(stage.config.at, `stage %q needs a job file, such as file = "%[1]s.nomad.hcl"%s`, stage.Name, hint)
		return
	}
	at, from := stage.config.field("file").at, stage.config.field("file").origin
	name, inside := beside(mainFile, written.AsString())
	name, exists := from.source.find(name)
	key := from.label(name)
	switch {
	case !inside:
		b.add(at, "the job file %q is outside the template's folder; copy it there", written.AsString())
	case !exists:
		others := slices.DeleteFunc(from.source.names(), func(name string) bool { return name == mainFile || path.Ext(name) == ".md" })
		b.add(at, "there is no job file %q in the template's folder; %s", name, suggest(name, others))
	case b.jobs[key] == nil:
		job, err := readJobFile(from, name)
		if err != nil {
			b.addError(at, err)
			job = &jobFile{}
		}
		b.jobs[key] = job
	}
	stage.JobFile, stage.job = key, b.jobs[key]
}

// checkJobs compares what each job stage passes with what its file declares.
func (b *builder) checkJobs() {
	for _, stage := range b.t.Stages {
		if stage.job != nil {
			b.checkVars(stage)
			b.checkSizeIsKnown(stage)
		}
	}
}

func (b *builder) checkVars(stage *Stage) {
	vars := stage.config.field("vars")
	if vars != nil && !vars.isObject() {
		return
	}
	var declared []string
	for _, variable := range stage.job.variables {
		declared = append(declared, variable.name)
	}
	if vars != nil {
		for _, key := range vars.keys {
			if !slices.Contains(declared, key) {
				b.add(vars.fields[key].at, "%s has no variable %q; %s", stage.JobFile, key, suggest(key, declared))
			}
		}
	} else if near := nearest("vars", stage.config.keys); near != "" {
		b.add(stage.config.fields[near].at, `unknown key %q in stage %q; did you mean "vars"?`, near, stage.Name)
	}
	for _, variable := range stage.job.variables {
		if variable.required && vars.field(variable.name) == nil {
			b.add(stage.config.at, "stage %q must set vars.%s, which has no default in %s", stage.Name, variable.name, stage.JobFile)
		}
	}
}

// checkSizeIsKnown refuses a stage whose room cannot be counted until another
// has run, because a request is admitted whole.
func (b *builder) checkSizeIsKnown(stage *Stage) {
	const why = "a request is admitted whole, so resources, counts and constraints cannot depend on another stage's outputs; use an input"
	stage.config.leaves(nil, func(at []string, leaf *value) {
		if !leaf.uses("stage") {
			return
		}
		if at[0] == "require" {
			b.add(leaf.at, "require depends on another stage: %s", why)
		}
		for _, use := range stage.job.uses {
			if at[0] == "vars" && use.effect == onSize && use.overlaps(at[1:]) && b.undecided(leaf, use.path[min(len(use.path), len(at)-1):]) {
				b.add(leaf.at, "vars.%s comes from another stage and sets the job's size or placement at %s:%d: %s",
					strings.Join(use.path, "."), use.at.Filename, use.at.Start.Line, why)
			}
		}
	})
}

// undecided reports whether a part of a leaf that refers to stages depends on
// them. With a part named, as in merge(a, b).memory, only trying can tell.
func (b *builder) undecided(leaf *value, part []string) bool {
	if len(part) == 0 {
		return true
	}
	scope, err := b.t.newRun(Scope{Inputs: b.t.SampleInputs(), RequestID: sampleID, Owner: sampleOwner})
	if err != nil {
		return false
	}
	scope.exact.meter.left = b.constants.meter.left
	val, err := scope.exact.run(leaf.metered)
	b.constants.meter.left = scope.exact.meter.left
	val, _ = val.UnmarkDeep()
	for _, key := range part {
		if !val.IsKnown() || val.IsNull() || !val.Type().IsObjectType() && !val.Type().IsMapType() {
			break
		}
		var set bool
		if val, set = val.AsValueMap()[key]; !set {
			return false
		}
	}
	return err == nil && !val.IsWhollyKnown()
}

func (b *builder) warn() {
	var warnings problems
	var services []string
	for _, job := range b.jobs {
		services = append(services, job.services...)
	}
	for _, stage := range b.t.Stages {
		if stage.job != nil {
			warnings.addError(stage.job.at, &Error{stage.job.warnings.list})
			stage.job.warnOfLookups(services, &warnings)
		}
	}
	b.warnOfLease(&warnings)
	if len(b.t.Stages) == 0 {
		warnings.add(lineOf("", 0), "the template has no stages: it can be imported, but not requested")
	}
	for _, warning := range warnings.list {
		b.t.Warnings = append(b.t.Warnings, warning.String())
	}
}
