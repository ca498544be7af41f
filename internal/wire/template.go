package wire

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/templates"
)

// Templates is every template, in order of name.
type Templates struct {
	Total int                 `json:"total"`
	Items []templates.Summary `json:"items"`
}

// Template is one revision, merged with its imports.
type Template struct {
	Name        string             `json:"name"`
	Revision    int                `json:"revision"`
	Description string             `json:"description,omitempty"`
	Tags        map[string]int     `json:"tags,omitempty" doc:"The revision that each of the template's tags names."`
	Retracted   string             `json:"retracted,omitempty" doc:"Why, if this revision is retracted."`
	Archived    bool               `json:"archived,omitempty" doc:"The whole template takes no new requests."`
	Imports     []string           `json:"imports,omitempty" doc:"The revisions that its imports resolve to now."`
	Inputs      []*templates.Input `json:"inputs"`
	Schema      json.RawMessage    `json:"schema" doc:"The inputs as JSON Schema."`
	Stages      []TemplateStage    `json:"stages" doc:"Parents first."`
	Outputs     []TemplateOutput   `json:"outputs"`
	Lease       map[string]string  `json:"lease,omitempty" doc:"Any of idle, warn, max and time_limit."`
	Grace       string             `json:"preemptible_grace,omitempty" doc:"Given if it is preemptible: how long before that it is warned."`
	PoolSize    int                `json:"pool_size,omitempty"`
	Warnings    []string           `json:"warnings,omitempty" doc:"Given by a check."`
}

// TemplateStage is a node of a template's graph.
type TemplateStage struct {
	Name       string   `json:"name"`
	Kind       string   `json:"kind"`
	Parents    []string `json:"parents,omitempty"`
	IgnoresUse bool     `json:"ignores_use,omitempty" doc:"It is a route that counts nothing as use."`
}

// TemplateOutput is what a claimed request will be given.
type TemplateOutput struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Sensitive   bool   `json:"sensitive,omitempty"`
}

// ViewTemplate describes a template as the API shows it.
func ViewTemplate(t *templates.Template, warnings []string) Template {
	view := Template{
		Name: t.Name, Revision: t.Revision, Description: t.Description, Imports: strings.Fields(t.Pins)[1:],
		Inputs: append([]*templates.Input{}, t.Inputs...), Schema: t.Schema(),
		Stages: []TemplateStage{}, Outputs: []TemplateOutput{}, Lease: map[string]string{}, Warnings: warnings,
	}
	if grace, preemptible := backstage.GraceOf(t); preemptible {
		view.Grace = grace.String()
	}
	for _, stage := range t.Stages {
		view.Stages = append(view.Stages, TemplateStage{stage.Name, stage.Kind, stage.Parents, backstage.IgnoresUse(stage)})
	}
	for _, output := range t.OutputBlocks {
		view.Outputs = append(view.Outputs, TemplateOutput{output.Name, output.Description, output.Sensitive})
	}
	for name, limit := range map[string]time.Duration{"idle": t.Lease.Idle, "warn": t.Lease.Warn, "max": t.Lease.Max, "time_limit": t.Lease.TimeLimit} {
		if limit > 0 {
			view.Lease[name] = limit.String()
		}
	}
	if t.Pool != nil {
		view.PoolSize = t.Pool.Size
	}
	return view
}

// MergedTemplate is every value of a template, with its origin.
type MergedTemplate struct {
	Pins   []string                `json:"pins" doc:"The revision, and those that its imports resolve to."`
	Blocks []templates.MergedBlock `json:"blocks"`
}

// TemplateImporters is who imports a template.
type TemplateImporters struct {
	Total int                  `json:"total"`
	Items []templates.Importer `json:"items"`
}

// RenderTemplate is the body of POST /templates/{name}/render. Without files,
// the stored revision is rendered.
type RenderTemplate struct {
	TemplateFiles
	Inputs map[string]json.RawMessage `json:"inputs,omitempty" doc:"A required input that is left out gets a sample value."`
}

// Rendering is what each stage would send to Nomad.
type Rendering struct {
	Stages []Rendered `json:"stages"`
}

// Rendered is what one stage would send to Nomad.
type Rendered struct {
	Stage   string `json:"stage"`
	Kind    string `json:"kind"`
	Skipped bool   `json:"skipped,omitempty"`
	// Provisional says that placeholders stand for what is not known yet.
	Provisional bool `json:"provisional,omitempty"`
	// Job is the whole job that holds the stage, with the stages before it. It
	// is nil if the stage runs nothing in Nomad.
	Job any `json:"job,omitempty"`
}
