package builder

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/usherq/usher/templates"
)

// Blank returns the files of a template with nothing in it.
func Blank(name string) map[string]string {
	return map[string]string{MainFile: "template " + quote(name) + " {\n  description = \"\"\n}\n"}
}

// Retitle changes the name in the template block, if there is one.
func (d *Draft) Retitle(name string) error {
	if _, written := d.Files[MainFile]; !written {
		return nil
	}
	for _, block := range blocks(d.body, "template") {
		if len(block.Labels) == 1 {
			return d.load(replace(d.text, block.LabelRanges[0], quote(name)))
		}
	}
	return nil
}

// Add adds a stage of a kind, and returns the name that it was given.
func (d *Draft) Add(kind string) (string, error) {
	if d.kind(kind).Kind == "" {
		return "", fmt.Errorf("there is no kind of stage %q", kind)
	}
	name := unused(kind, func(name string) bool { return d.Stage(name) != nil || d.Files[name+jobSuffix] != "" })
	body := ""
	if kind == jobKind {
		d.Files[name+jobSuffix] = strings.ReplaceAll(starterJob, "NAME", name)
		body = "\nfile = " + quote(name+jobSuffix) + "\n"
	}
	return name, d.appendBlock("stage", fmt.Sprintf("stage %s %s {%s}", quote(kind), quote(name), body))
}

func unused(base string, taken func(string) bool) string {
	name := base
	for n := 2; taken(name); n++ {
		name = base + strconv.Itoa(n)
	}
	return name
}

// Remove removes a stage. References to it stay, for their author to decide on.
func (d *Draft) Remove(name string) error {
	stage, err := d.own(name)
	if err != nil {
		return err
	}
	at, text := stage.block.Range(), d.text
	if strings.HasSuffix(text[:at.Start.Byte], "\n\n") && strings.HasPrefix(text[at.End.Byte:], "\n") {
		at.Start.Byte--
	}
	// A job file that still is as Add wrote it holds nobody's work.
	file, _ := constant(attribute(stage.block, "file"))
	shared := strings.Count(text, quote(file)) > 1
	if !shared && d.Files[file] == strings.ReplaceAll(starterJob, "NAME", strings.TrimSuffix(file, jobSuffix)) {
		delete(d.Files, file)
	}
	return d.load(cut(text, at))
}

// Rename renames a stage, and every reference to it.
func (d *Draft) Rename(from, to string) error {
	stage, err := d.own(from)
	switch {
	case err != nil || from == to:
		return err
	case !hclsyntax.ValidIdentifier(to):
		return fmt.Errorf("a stage's name begins with a letter and has no spaces, which %q breaks", to)
	case d.Stage(to) != nil:
		return fmt.Errorf("there is a stage %q already", to)
	}
	if err := d.load(replace(d.text, stage.block.LabelRanges[1], quote(to))); err != nil {
		return err
	}
	text := d.text
	for _, used := range slices.Backward(references(d.body)) {
		if used.stage == from {
			text = replace(text, used.at, "."+to)
		}
	}
	return d.load(text)
}

// Set gives a field some text or, if isExpression, the value of that HCL. An
// empty value removes the field.
func (d *Draft) Set(name, field, value string, isExpression bool) error {
	stage, err := d.own(name)
	if err != nil {
		return err
	}
	fields := d.Fields(stage)
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == field }); i >= 0 && !isExpression {
		if old := fields[i]; !old.Expression && old.Value == value {
			return nil
		}
		if fields[i].Type == "string" && value != "" {
			return d.set(stage, field, literal(value, d.source(written(stage, field))))
		}
	}
	if value = strings.TrimSpace(value); value != "" {
		if err := templates.CheckLimits(field, value); err != nil {
			return err
		}
		if _, problems := hclsyntax.ParseExpression([]byte(value+"\n"), field, hcl.InitialPos); problems.HasErrors() {
			return fmt.Errorf("%s is not an HCL expression: %s", field, problems[0].Detail)
		}
	}
	return d.set(stage, field, value)
}

// Connect makes one of the connections that Offers lists. Key completes one that is Open.
func (d *Draft) Connect(name, field, expr, key string) error {
	stage, err := d.own(name)
	if err != nil {
		return err
	}
	offers := d.Offers(stage)
	i := slices.IndexFunc(offers, func(o Offer) bool { return o.Field == field && o.Expr == expr })
	if i < 0 {
		return fmt.Errorf("%s of stage %q cannot take %s", field, name, expr)
	}
	if offers[i].Open {
		if key == "" {
			return errors.New("say which key of " + expr + " to use")
		}
		expr += keyStep(key)
	}
	if offers[i].many {
		if expr, err = d.extended(stage, field, expr); err != nil {
			return err
		}
	}
	return d.set(stage, field, expr)
}

// Publish adds an output block with one of the expressions that Links lists.
func (d *Draft) Publish(name, expr string) error {
	stage := d.Stage(name)
	if stage == nil || !slices.Contains(d.Links(stage), expr) {
		return fmt.Errorf("stage %q does not give %s", name, expr)
	}
	output := unused("url", func(name string) bool {
		return slices.ContainsFunc(blocks(d.body, "output"), func(b *hclsyntax.Block) bool { return slices.Contains(b.Labels, name) })
	})
	return d.appendBlock("output", fmt.Sprintf("output %q {\nvalue = %s\n}", output, expr))
}
