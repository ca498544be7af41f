package templates

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// The keys of a job stage that stand for the arguments of "nomad job dispatch".
const metaKey, payloadKey = "meta", "payload"

// dispatch is a job's parameterized block.
type dispatch struct {
	at hcl.Range
	// payload is "required", "forbidden", or else optional.
	payload            string
	required, optional []string
	// unknown names an attribute that only Nomad can work out.
	unknown string
}

// readDispatch works the block out from the job's locals and its variables' defaults.
func (j *jobFile) readDispatch(file *hclsyntax.Body, block *hclsyntax.Block) *dispatch {
	d := &dispatch{at: block.TypeRange}
	constants := pathEvaluator(file, defaultsOf(j.variables))
	for _, attribute := range attributesOf(block.Body) {
		val, known := constantOrNull(attribute.Expr, constants), true
		switch attribute.Name {
		case "payload":
			d.payload, known = textOf(val)
		case "meta_required":
			d.required, known = textsOf(val)
		case "meta_optional":
			d.optional, known = textsOf(val)
		}
		if !known {
			d.at, d.unknown = attribute.NameRange, attribute.Name
		}
	}
	return d
}

func textsOf(val cty.Value) (texts []string, ok bool) {
	list, err := convert.Convert(val, cty.List(cty.String))
	if err != nil || list.IsNull() {
		return nil, false
	}
	for _, element := range list.AsValueSlice() {
		if element.IsNull() {
			return nil, false
		}
		texts = append(texts, element.AsString())
	}
	return texts, true
}

// addInputs gives a lone job an input for each meta key and for the payload, and has its stage pass them on.
func (d *dispatch) addInputs(doc *document, stage *value, from origin) error {
	if d.unknown != "" {
		return problemAt(d.at, "%s says which inputs the template has, so it must be known at push; "+
			"write it out, or give the variables that it uses defaults", d.unknown)
	}
	add := func(name, description string, required bool) (body, reference *value) {
		body = newObject(d.at, from)
		body.set("type", generated("string", d.at, from))
		body.set("description", constantLeaf(cty.StringVal(description), d.at, from))
		if !required {
			body.set("default", constantLeaf(cty.NullVal(cty.DynamicPseudoType), d.at, from))
		}
		return body, doc.addInput(name, "dispatch_", body)
	}
	meta := newObject(d.at, from)
	for _, key := range slices.Concat(d.required, d.optional) {
		if meta.field(key) == nil {
			_, reference := add(key, "The job's meta key "+key, slices.Contains(d.required, key))
			meta.set(key, reference)
		}
	}
	if len(meta.keys) > 0 {
		stage.set(metaKey, meta)
	}
	if d.payload == "forbidden" {
		return nil
	}
	body, reference := add(payloadKey, "The text of the job's dispatch_payload file", d.payload == "required")
	if d.payload == "required" {
		body.set("min", generated("1", d.at, from))
	}
	stage.set(payloadKey, reference)
	return nil
}

// findPayloads marks the inputs that go into a payload and nowhere else.
func (b *builder) findPayloads() {
	payloads, others := map[string]bool{}, map[string]bool{}
	note := func(uses map[string]bool, v *value) {
		v.leaves(nil, func(_ []string, leaf *value) {
			for _, traversal := range leaf.expr.Variables() {
				if path := pathOf(traversal); path[0] == "input" {
					uses[append(path, "")[1]] = true // "" stands for all of them
				}
			}
		})
	}
	for _, stage := range b.t.Stages {
		config := stage.config
		if stage.job != nil {
			note(payloads, config.field(payloadKey))
			config = config.without(payloadKey)
		}
		note(others, config)
	}
	for _, output := range b.t.OutputBlocks {
		note(others, output.value)
	}
	for _, in := range b.t.Inputs {
		in.verbatim = payloads[in.Name] && !others[in.Name] && !others[""]
	}
}
