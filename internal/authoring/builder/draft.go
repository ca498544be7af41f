// Package builder edits a template's files for the console's builder. An edit
// rewrites only the value that it is about, so comments, spacing and line ends stay
// as their author wrote them. It reads only syntax: a draft is usually incomplete.
package builder

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// MainFile is the file that holds a template's stages.
const MainFile = "usher.hcl"

const jobKind = "job"

// Draft is a template that is being edited.
type Draft struct {
	Files map[string]string
	// Stages has those of usher.hcl in its order, and then the inherited ones.
	Stages []*Stage

	kinds []stages.Description
	// text is the Plain of usher.hcl, and body its syntax.
	text string
	body *hclsyntax.Body
}

// Stage is a node on the canvas.
type Stage struct {
	Name, Kind string
	Parents    []string
	// Overrides says that an import has the stage too, and may set what this one does not.
	Overrides bool

	block       *hclsyntax.Block // nil if it is inherited
	description stages.Description
}

// Inherited reports whether the stage comes from an import alone.
func (s *Stage) Inherited() bool { return s.block == nil }

// Summary says what the stage's kind does.
func (s *Stage) Summary() string { return s.description.Summary }

// Open reads a template's files. It fails if usher.hcl is not HCL. A lone job file
// is read as the usher.hcl that it stands for, which its first edit adds.
func Open(files map[string]string, kinds []stages.Description) (*Draft, error) {
	d := &Draft{Files: map[string]string{}, kinds: kinds}
	maps.Copy(d.Files, files)
	if main, written := files[MainFile]; written {
		return d, d.read(Plain(main))
	}
	lone := map[string][]byte{}
	for name, text := range files {
		lone[name] = []byte(text)
	}
	main, err := backstage.LoneMainFile(lone)
	if err != nil {
		return nil, err
	}
	return d, d.read(main)
}

// load makes text the main file, unless it does not parse.
func (d *Draft) load(text string) error {
	if err := d.read(text); err != nil {
		return err
	}
	d.Files[MainFile] = rewrite(d.Files[MainFile], text)
	return nil
}

func (d *Draft) read(text string) error {
	body, err := parse(MainFile, text)
	if err != nil {
		return err
	}
	d.text, d.body, d.Stages = text, body, nil
	for _, block := range body.Blocks {
		if block.Type != "stage" || len(block.Labels) != 2 {
			continue
		}
		stage := &Stage{Kind: block.Labels[0], Name: block.Labels[1], block: block, description: d.kind(block.Labels[0])}
		for _, used := range references(block) {
			stage.Parents = append(stage.Parents, used.stage)
		}
		slices.Sort(stage.Parents)
		stage.Parents = slices.Compact(stage.Parents)
		d.Stages = append(d.Stages, stage)
	}
	return nil
}

func parse(name, text string) (*hclsyntax.Body, error) {
	if err := templates.CheckLimits(name, text); err != nil {
		return nil, err
	}
	file, problems := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
	if problems.HasErrors() {
		return nil, problems
	}
	return file.Body.(*hclsyntax.Body), nil
}

func (d *Draft) kind(name string) stages.Description {
	for _, kind := range d.kinds {
		if kind.Kind == name {
			return kind
		}
	}
	return stages.Description{}
}

// Stage returns the stage with that name, or nil.
func (d *Draft) Stage(name string) *Stage {
	for _, stage := range d.Stages {
		if stage.Name == name {
			return stage
		}
	}
	return nil
}

// own returns a stage that is written in this draft.
func (d *Draft) own(name string) (*Stage, error) {
	if stage := d.Stage(name); stage != nil && !stage.Inherited() {
		return stage, nil
	}
	return nil, fmt.Errorf("%s has no stage %q", MainFile, name)
}

// Imports lists the templates that the draft imports, as they are written.
func (d *Draft) Imports() (refs []string) {
	for _, block := range blocks(d.body, "template") {
		refs = append(refs, constantList(block, "import")...)
	}
	return refs
}

// Inherit adds a stage of an imported template. It lasts until the next edit.
func (d *Draft) Inherit(name, kind string, parents []string) {
	if stage := d.Stage(name); stage != nil {
		stage.Parents, stage.Overrides = append(stage.Parents, parents...), true
		return
	}
	d.Stages = append(d.Stages, &Stage{Name: name, Kind: kind, Parents: parents, description: d.kind(kind)})
}

// descendants returns the stage and all that come after it. Text may hold a cycle.
func (d *Draft) descendants(name string) map[string]bool {
	below := map[string]bool{name: true}
	for range d.Stages {
		for _, stage := range d.Stages {
			if slices.ContainsFunc(stage.Parents, func(parent string) bool { return below[parent] }) {
				below[stage.Name] = true
			}
		}
	}
	return below
}
