package templates

import (
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// loneStage is the name of a lone job file's one stage.
const loneStage = "main"

// loneDocument makes the document that a job file would have if its author
// wrote one: an input for each parameter and variable, one stage, and its addresses.
func loneDocument(from origin) (*document, error) {
	name, err := loneJobName(from.source)
	if err != nil {
		return nil, err
	}
	job, err := readJobFile(from, name)
	if err != nil {
		return nil, err
	}
	doc := &document{name: slug(job.name)}
	stage := newObject(job.at, from)
	stage.set("file", constantLeaf(cty.StringVal(name), job.at, from))
	if job.dispatch != nil {
		if err := job.dispatch.addInputs(doc, stage, from); err != nil {
			return nil, err
		}
	}
	vars := newObject(job.at, from)
	for _, variable := range job.variables {
		vars.set(variable.name, doc.addInput(variable.name, "var_", variable.asInput(from)))
	}
	if len(vars.keys) > 0 {
		stage.set("vars", vars)
	}
	doc.blocks = append(doc.blocks, &block{keyword: "stage", kind: jobKind, name: loneStage, body: stage})
	if len(job.ports) > 0 {
		output := newObject(job.at, from)
		output.set("value", generated("try({ for label, service in stage.main.services : label => service.address }, {})", job.at, from))
		doc.blocks = append(doc.blocks, &block{keyword: "output", name: "addresses", body: output})
	}
	return doc, nil
}

// addInput adds an input block, and returns a reference to it. A name that is taken gets the prefix.
func (d *document) addInput(name, prefix string, body *value) *value {
	for d.find("input", name) != nil {
		name = prefix + name
	}
	d.blocks = append(d.blocks, &block{keyword: "input", name: name, body: body})
	if !hclsyntax.ValidIdentifier(name) {
		return generated("input["+quote(name)+"]", body.at, body.origin)
	}
	return generated("input."+name, body.at, body.origin)
}

func loneJobName(source sourceReader) (string, error) {
	names := source.names()
	if len(names) == 1 {
		return names[0], nil
	}
	jobs := slices.DeleteFunc(names, func(name string) bool { return !looksLikeJob(source, name) })
	for _, job := range slices.Clone(jobs) {
		included := includedFiles(source, job)
		jobs = slices.DeleteFunc(jobs, func(name string) bool { return name != job && slices.Contains(included, name) })
	}
	switch len(jobs) {
	case 1:
		return jobs[0], nil
	case 0:
		for _, name := range source.names() {
			if _, err := source.readText(name); err != nil && slices.Contains([]string{".nomad", ".hcl", ".json"}, path.Ext(name)) {
				return "", err
			}
		}
		return "", problemAt(lineOf("", 0), "there is neither %s nor a Nomad job file; \"usher template init\" writes a starter", mainFile)
	}
	return "", problemAt(lineOf("", 0), "there are several job files (%s) and no %s to order them; add one, or push one job file", strings.Join(jobs, ", "), mainFile)
}

// asInput gives the body of the input block that stands for a variable.
func (v jobVariable) asInput(from origin) *value {
	body := newObject(v.at, from)
	if v.typeText != "" {
		body.set("type", generated(v.typeText, v.at, from))
	}
	if !v.required {
		body.set("default", constantLeaf(v.fallback, v.at, from))
	}
	if v.description != "" {
		body.set("description", constantLeaf(cty.StringVal(v.description), v.at, from))
	}
	if v.sensitive {
		body.set("sensitive", constantLeaf(cty.True, v.at, from))
	}
	return body
}

func constantLeaf(val cty.Value, at hcl.Range, from origin) *value {
	return newLeaf(literalExpr(val, at), string(hclwrite.TokensForValue(val).Bytes()), from)
}

// generated parses an expression that is known to be well formed.
func generated(text string, at hcl.Range, from origin) *value {
	expr, _ := hclsyntax.ParseExpression([]byte(text), at.Filename, hcl.Pos{Line: at.Start.Line, Column: 1})
	return newLeaf(expr, text, from)
}
