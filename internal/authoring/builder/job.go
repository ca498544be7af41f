package builder

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
)

const jobSuffix = ".nomad.hcl"

//go:embed starter.nomad.hcl
var starterJob string

// jobBody returns a job stage's file. It is empty for any other stage, and for a
// file that is missing or not HCL, which the check of the template reports.
func (d *Draft) jobBody(stage *Stage) *hclsyntax.Body {
	file, _ := constant(attribute(stage.block, "file"))
	if body, err := parse(file, d.Files[path.Clean(file)]); err == nil && stage.Kind == jobKind {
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

// wrapLoneJob writes the usher.hcl that a template of one job file does without.
// Its inputs, stage and output are those that the file had alone, so that a live
// request can change to it.
func (d *Draft) wrapLoneJob() error {
	for _, file := range slices.Sorted(maps.Keys(d.Files)) {
		body, err := parse(file, d.Files[file])
		if err != nil {
			continue
		}
		if jobs := blocks(body, "job"); len(jobs) == 1 && len(jobs[0].Labels) == 1 {
			return d.load(wrapping(file, d.Files[file], jobs[0].Labels[0], body))
		}
	}
	return errors.New("this template has no " + MainFile + " and no job file in HCL; add " + MainFile + " first")
}

func wrapping(file, text, name string, job *hclsyntax.Body) string {
	var inputs, vars strings.Builder
	declare := func(label, attributes string) {
		fmt.Fprintf(&inputs, "input %s {\n%s}\n\n", quote(label), attributes)
		fmt.Fprintf(&vars, "%s = input.%[1]s\n", label)
	}
	for _, variable := range blocks(job, "variable") {
		var attributes string
		for _, key := range []string{"type", "default", "description", "sensitive"} {
			if expr := attribute(variable, key); expr != nil {
				attributes += key + " = " + source(text, expr.Range()) + "\n"
			}
		}
		declare(strings.Join(variable.Labels, ""), attributes)
	}
	for _, shorthand := range blocks(job, "variables") {
		for _, label := range slices.Sorted(maps.Keys(shorthand.Body.Attributes)) {
			declare(label, "default = "+source(text, attribute(shorthand, label).Range())+"\n")
		}
	}
	wrapped := fmt.Sprintf("template %s {}\n\n%sstage \"job\" \"main\" {\nfile = %s\nvars = {\n%s}\n}\n", quote(name), &inputs, quote(file), &vars)
	if len(ports(job)) > 0 {
		wrapped += "\noutput \"addresses\" {\nvalue = try({ for label, service in stage.main.services : label => service.address }, {})\n}\n"
	}
	return string(hclwrite.Format([]byte(wrapped)))
}
