package templates

import (
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// Placeholders stand for what is not known before stages have run, so that
// their jobs can be parsed and measured. Nothing ever connects to them.
const (
	sampleID    = "placeholder"
	sampleOwner = "placeholder"
	sampleHost  = "placeholder.invalid"
	// sampleText also converts to a number and to a bool.
	sampleText = "1"
)

// placeholder gives a known value for a leaf that evaluated to an unknown one.
func (r *run) placeholder(leaf *value, unknown cty.Value, want cty.Type) cty.Value {
	unknown, marks := unknown.UnmarkDeep()
	val, err := r.samples().run(leaf.metered)
	if err != nil || !val.IsWhollyKnown() {
		val, _ = cty.Transform(unknown, func(_ cty.Path, part cty.Value) (cty.Value, error) {
			if part.IsKnown() {
				return part, nil
			}
			return placeholderOf(part.Type()), nil
		})
		val = val.WithMarks(marks)
	}
	if _, err := convert.Convert(val, want); err != nil && !unknown.IsKnown() && unknown.Type() == cty.DynamicPseudoType {
		return placeholderOf(want).WithMarks(marks)
	}
	return val
}

// samples returns an evaluator in which everything is known.
func (r *run) samples() *evaluator {
	if r.sampled != nil {
		return r.sampled
	}
	known := r.exact.ctx.Variables
	stages := known["stage"].AsValueMap()
	for name := range maps.Keys(stages) {
		if !stages[name].IsKnown() {
			if stages[name] = r.t.sampleOutputs(r.t.Stage(name)); r.varied {
				stages[name] = varied(stages[name])
			}
		}
	}
	variables := map[string]cty.Value{"stage": cty.ObjectVal(stages)}
	if !known["request"].IsWhollyKnown() {
		variables["request"] = requestValue(cty.StringVal(sampleID), cty.StringVal(sampleOwner))
	}
	r.sampled = r.exact.with(variables)
	return r.sampled
}

// sampleOutputs makes up outputs with every path that the template refers to.
func (t *Template) sampleOutputs(stage *Stage) cty.Value {
	paths := [][]string{{"failure"}}
	if stage.job != nil {
		for _, label := range stage.job.ports {
			paths = append(paths, []string{"services", label})
		}
	}
	for _, other := range t.Stages {
		for _, reference := range other.References {
			if reference.Stage == stage.Name {
				paths = append(paths, reference.Path)
			}
		}
	}
	return sampleTree(nil, paths)
}

func sampleTree(at []string, paths [][]string) cty.Value {
	if len(at) == 2 && at[0] == "services" {
		return sampleService(at[1])
	}
	children := map[string][][]string{}
	for _, path := range paths {
		if len(path) > 0 && len(at) < maxNesting {
			children[path[0]] = append(children[path[0]], path[1:])
		}
	}
	if len(children) == 0 {
		return sampleNamed(at[len(at)-1])
	}
	fields := map[string]cty.Value{}
	for name, rest := range children {
		fields[name] = sampleTree(append(slices.Clip(at), name), rest)
	}
	return cty.ObjectVal(fields)
}

func sampleService(label string) cty.Value {
	instance := map[string]cty.Value{"host": sampleNamed("host"), "port": sampleNamed("port"), "address": sampleNamed("address")}
	service := maps.Clone(instance)
	service["name"], service["instances"] = cty.StringVal(label), cty.TupleVal([]cty.Value{cty.ObjectVal(instance)})
	return cty.ObjectVal(service)
}

func sampleNamed(name string) cty.Value {
	switch name {
	case "host":
		return cty.StringVal(sampleHost)
	case "port":
		return cty.NumberIntVal(1)
	case "address":
		return cty.StringVal(sampleHost + ":1")
	case "url":
		return cty.StringVal("http://" + sampleHost + ":1")
	case "services", "exit_codes":
		return cty.EmptyObjectVal
	}
	return cty.StringVal(sampleText)
}

// placeholderOf returns some value of a type.
func placeholderOf(kind cty.Type) cty.Value {
	switch {
	case kind == cty.Number:
		return cty.NumberIntVal(1)
	case kind == cty.Bool:
		return cty.True
	case kind.IsListType():
		return cty.ListVal([]cty.Value{placeholderOf(kind.ElementType())})
	case kind.IsSetType():
		return cty.SetVal([]cty.Value{placeholderOf(kind.ElementType())})
	case kind.IsMapType():
		return cty.MapVal(map[string]cty.Value{"key": placeholderOf(kind.ElementType())})
	case kind.IsTupleType():
		var elements []cty.Value
		for _, element := range kind.TupleElementTypes() {
			elements = append(elements, placeholderOf(element))
		}
		return cty.TupleVal(elements)
	case kind.IsObjectType():
		fields := map[string]cty.Value{}
		for name, field := range kind.AttributeTypes() {
			fields[name] = placeholderOf(field)
		}
		return cty.ObjectVal(fields)
	}
	return cty.StringVal(sampleText)
}
