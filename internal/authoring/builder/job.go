package builder

import (
	_ "embed"
	"path"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const jobSuffix = ".nomad.hcl"

//go:embed starter.nomad.hcl
var starterJob string

// jobBody returns a job stage's file. It is empty for any other stage, and for a
// file that is missing or not HCL, which the check of the template reports.
func (d *Draft) jobBody(stage *Stage) *hclsyntax.Body {
	file, _ := constant(attribute(stage.block, "file"))
	if body, err := parse(file, Plain(d.Files[path.Clean(file)])); err == nil && stage.Kind == jobKind {
		return body
	}
	return &hclsyntax.Body{}
}

// variables returns a field for each variable of a stage's job file.
func (d *Draft) variables(stage *Stage) (fields []Field) {
	for _, block := range blocks(d.jobBody(stage), "variable") {
		if len(block.Labels) != 1 {
			continue
		}
		field := Field{
			Name: "vars." + block.Labels[0], Label: "Variable " + block.Labels[0],
			Type: "string", Required: attribute(block, "default") == nil,
		}
		if declared := attribute(block, "type"); declared != nil {
			field.Type = map[string]string{"string": "string", "number": "number", "bool": "boolean"}[hcl.ExprAsKeyword(declared)]
		}
		field.Help, _ = constant(attribute(block, "description"))
		field.Default, _ = constant(attribute(block, "default"))
		fields = append(fields, field)
	}
	return fields
}

// isBatch reports whether a job file says in so many words that it is a batch.
func isBatch(file *hclsyntax.Body) bool {
	return slices.ContainsFunc(blocks(file, "job"), func(job *hclsyntax.Block) bool {
		kind, _ := constant(attribute(job, "type"))
		return kind == "batch"
	})
}

// ports lists the port labels below a body of a job file.
func ports(body *hclsyntax.Body) (labels []string) {
	for _, block := range body.Blocks {
		if block.Type == "port" {
			labels = append(labels, block.Labels...)
		}
		labels = append(labels, ports(block.Body)...)
	}
	return labels
}
