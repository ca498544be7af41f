package templates

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// A document is usher.hcl as blocks of unevaluated values: the form in which
// imports are merged.
type document struct {
	name    string
	imports []importLine
	blocks  []*block
}

type importLine struct {
	ref Ref
	at  hcl.Range
}

type block struct {
	keyword string
	// kind is a stage's first label; name is the last label of any block that
	// can be repeated.
	kind, name string
	body       *value
}

// blockForms gives each block's labels and, unless it takes any, its attributes.
var blockForms = map[string]struct{ labels, attributes []string }{
	"template":    {[]string{"NAME"}, []string{"description", "import", "repair", "repair_attempts", "exec", "manticore_options"}},
	"input":       {[]string{"NAME"}, []string{"type", "default", "description", "options", "pattern", "min", "max", "sensitive"}},
	"stage":       {[]string{"KIND", "NAME"}, nil},
	"output":      {[]string{"NAME"}, []string{"value", "description", "sensitive"}},
	"lease":       {nil, []string{"idle", "warn", "max", "time_limit", "on_idle", "max_sleep", "renew"}},
	"pool":        {nil, []string{"size", "max", "inputs"}},
	"preemptible": {nil, []string{"grace"}},
	"on_failure":  {[]string{"REASON"}, []string{"class", "attempts"}},
}

func (d *document) find(keyword, name string) *block {
	for _, b := range d.blocks {
		if b.keyword == keyword && b.name == name {
			return b
		}
	}
	return nil
}

func (d *document) all(keyword string) []*block {
	return slices.DeleteFunc(slices.Clone(d.blocks), func(b *block) bool { return b.keyword != keyword })
}

// overlay merges another document on top of this one. A stage that changes its
// kind is replaced whole, since the old attributes mean nothing to the new kind.
func (d *document) overlay(top *document) {
	for _, b := range top.blocks {
		switch under := d.find(b.keyword, b.name); {
		case under == nil:
			clone := *b
			d.blocks = append(d.blocks, &clone)
		case under.kind != b.kind:
			*under = *b
		default:
			under.body = under.body.overlay(b.body)
		}
	}
}

// documentParser turns the syntax of one file into values.
type documentParser struct {
	problems
	text   string
	origin origin
}

func parseDocument(source sourceReader, from origin) (*document, error) {
	from.source = source
	if _, ok := source.Files[mainFile]; !ok {
		return loneDocument(from)
	}
	text, err := source.readCode(mainFile)
	if err != nil {
		return nil, err
	}
	body, err := parseHCL(from.label(mainFile), text)
	if err != nil {
		return nil, err
	}
	if len(body.Blocks) > maxBlocks {
		return nil, problemAt(body.Blocks[maxBlocks].TypeRange, "the template has more than the limit of %d blocks", maxBlocks)
	}
	p, doc := &documentParser{text: text, origin: from}, &document{}
	for _, attribute := range attributesOf(body) {
		p.add(attribute.NameRange, "%q must be inside a block; description and import go in the template block", attribute.Name)
	}
	for _, syntax := range body.Blocks {
		if p.wellFormed(syntax) {
			p.addBlock(doc, syntax)
		}
	}
	return doc, p.err()
}

func (p *documentParser) wellFormed(syntax *hclsyntax.Block) bool {
	form, known := blockForms[syntax.Type]
	switch {
	case syntax.Type == "job" || syntax.Type == "variable":
		p.add(syntax.TypeRange, "a %s block belongs in a job file; %s has input blocks, and stage \"job\" blocks that name such files", syntax.Type, mainFile)
	case !known:
		p.add(syntax.TypeRange, "unknown block %q; %s", syntax.Type, suggest(syntax.Type, slices.Collect(maps.Keys(blockForms))))
	case len(syntax.Labels) != len(form.labels):
		p.add(syntax.TypeRange, "write this block as: %s { … }", header(syntax.Type, form.labels...))
	default:
		return true
	}
	return false
}

func header(keyword string, labels ...string) string {
	for _, label := range labels {
		if label != "" {
			keyword += ` "` + label + `"`
		}
	}
	return keyword
}

func (p *documentParser) addBlock(doc *document, syntax *hclsyntax.Block) {
	b := &block{keyword: syntax.Type, body: p.body(syntax)}
	switch syntax.Type {
	case "template":
		doc.name, doc.imports = syntax.Labels[0], p.imports(b.body.field("import"))
	case "stage":
		b.kind, b.name = syntax.Labels[0], syntax.Labels[1]
	case "input", "output", "on_failure":
		b.name = syntax.Labels[0]
	}
	for i, label := range syntax.Labels {
		if syntax.Type != "template" && (!hclsyntax.ValidIdentifier(label) || len(label) > maxNameLength) {
			p.add(syntax.LabelRanges[i], "%q is not a valid name: use letters, digits, '_' and '-', starting with a letter", clip(label))
		}
	}
	if allowed := blockForms[b.keyword].attributes; allowed != nil {
		for _, key := range b.body.keys {
			if !slices.Contains(allowed, key) {
				p.add(b.body.fields[key].at, "unknown key %q in the %s block; %s", key, b.keyword, suggest(key, allowed))
			}
		}
	}
	if b.keyword == "template" {
		b.body = b.body.without("import") // an importer does not inherit the list itself
	}
	if first := doc.find(b.keyword, b.name); first != nil {
		p.add(syntax.TypeRange, "%s is already defined on line %d", header(b.keyword, b.name), first.body.at.Start.Line)
	}
	doc.blocks = append(doc.blocks, b)
}

func (p *documentParser) imports(list *value) []importLine {
	if list == nil {
		return nil
	}
	tuple, ok := list.expr.(*hclsyntax.TupleConsExpr)
	if !ok {
		p.add(list.at, `import must be a list, such as ["base:stable", "limits:4"]`)
		return nil
	}
	var lines []importLine
	for _, expr := range tuple.Exprs {
		text, ok := literal(expr)
		ref, err := ParseRef(text)
		switch {
		case !ok:
			p.add(expr.Range(), `an import must be plain text, such as "base:stable"`)
		case err != nil:
			p.add(expr.Range(), "import: %s", err)
		default:
			lines = append(lines, importLine{ref, expr.Range()})
		}
	}
	return lines
}

// body reads a block's attributes. A nested block is taken as an object.
func (p *documentParser) body(syntax *hclsyntax.Block) *value {
	object := newObject(syntax.TypeRange, p.origin)
	for _, attribute := range attributesOf(syntax.Body) {
		object.set(attribute.Name, p.value(attribute.Expr))
	}
	for _, nested := range syntax.Body.Blocks {
		if len(nested.Labels) > 0 {
			p.add(nested.TypeRange, "%s cannot be inside a %s block", header(nested.Type, nested.Labels...), syntax.Type)
			continue
		}
		p.setOnce(object, nested.Type, p.body(nested))
	}
	return object
}

func (p *documentParser) setOnce(object *value, key string, field *value) {
	if first := object.field(key); first != nil {
		p.add(field.at, "the key %q is given twice; the first is on line %d", key, first.at.Start.Line)
	}
	object.set(key, field)
}

func (p *documentParser) value(expr hclsyntax.Expression) *value {
	if cons, ok := expr.(*hclsyntax.ObjectConsExpr); ok && !slices.ContainsFunc(cons.Items, hasComputedKey) {
		object := newObject(expr.Range(), p.origin)
		for _, item := range cons.Items {
			key, _ := keyOf(item)
			p.setOnce(object, key, p.value(item.ValueExpr))
		}
		return object
	}
	p.checkInnerKeys(expr)
	at := expr.Range()
	return newLeaf(expr, strings.TrimSpace(p.text[at.Start.Byte:at.End.Byte]), p.origin)
}

// checkInnerKeys refuses a repeated key in an object within an expression,
// where HCL would silently keep the last.
func (p *documentParser) checkInnerKeys(expr hclsyntax.Expression) {
	_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
		if cons, ok := node.(*hclsyntax.ObjectConsExpr); ok {
			seen := newObject(cons.Range(), p.origin)
			for _, item := range cons.Items {
				if key, ok := keyOf(item); ok {
					p.setOnce(seen, key, &value{at: item.KeyExpr.Range()})
				}
			}
		}
		return nil
	})
}

func hasComputedKey(item hclsyntax.ObjectConsItem) bool {
	_, ok := keyOf(item)
	return !ok
}

func keyOf(item hclsyntax.ObjectConsItem) (string, bool) {
	key, ok := item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr)
	if !ok || key.ForceNonLiteral {
		return "", false
	}
	if word := hcl.ExprAsKeyword(key.Wrapped); word != "" {
		return word, true
	}
	return literal(key.Wrapped)
}
