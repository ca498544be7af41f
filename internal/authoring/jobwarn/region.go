package jobwarn

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

// region is the part of a job file in which some part of the job is written.
// Where that cannot be told, as with dynamic blocks, it is an enclosing part.
type region struct {
	// text is the whole file, with spaces for its comments.
	text string
	at   hcl.Range
	// One of these is set, unless the file could not be parsed.
	body   *hclsyntax.Body
	object hcl.Expression
}

// jobIn returns the region of the job itself.
func jobIn(source string) region {
	if strings.HasPrefix(strings.TrimSpace(source), "{") {
		top, _ := hcljson.ParseExpression([]byte(source), "")
		whole := region{text: source, at: top.Range(), object: top}
		job, _ := whole.field("job", "Job")
		return job
	}
	text := []byte(source)
	tokens, _ := hclsyntax.LexConfig(text, "", hcl.InitialPos)
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenComment {
			for i := token.Range.Start.Byte; i < token.Range.End.Byte; i++ {
				if text[i] != '\n' {
					text[i] = ' '
				}
			}
		}
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return region{}
	}
	file, _ := hclsyntax.ParseConfig([]byte(source), "", hcl.InitialPos)
	whole := region{text: string(text)}
	whole.body, _ = file.Body.(*hclsyntax.Body)
	job, _ := whole.field("job", "Job")
	return job
}

// field returns the block or attribute of this name, or in JSON the value of this
// key. If there is none, it returns r and false.
func (r region) field(name, key string) (region, bool) {
	if r.object != nil {
		pairs, _ := hcl.ExprMap(r.object)
		for _, pair := range pairs {
			// Nomad matches keys in any case, and prints null for what is not set.
			if strings.EqualFold(textOf(pair.Key), key) && !strings.HasPrefix(r.text[pair.Value.Range().Start.Byte:], "null") {
				return region{text: r.text, at: hcl.RangeBetween(pair.Key.Range(), pair.Value.Range()), object: pair.Value}, true
			}
		}
		return r, false
	}
	if blocks := r.list(name, key); len(blocks) > 0 {
		return blocks[0], true
	}
	if r.body != nil && r.body.Attributes[name] != nil {
		return region{text: r.text, at: r.body.Attributes[name].SrcRange}, true
	}
	return r, false
}

// list returns the blocks of a type, dynamic ones too, or the elements of a key.
func (r region) list(blockType, key string) []region {
	var found []region
	if r.object != nil {
		if list, ok := r.field(blockType, key); ok {
			elements, _ := hcl.ExprList(list.object)
			for _, element := range elements {
				found = append(found, region{text: r.text, at: element.Range(), object: element})
			}
		}
	}
	if r.body == nil {
		return found
	}
	for _, block := range r.body.Blocks {
		if block.Type == blockType || block.Type == "dynamic" && slices.Equal(block.Labels, []string{blockType}) {
			inner := region{text: r.text, at: block.Range(), body: block.Body}
			if content, ok := inner.field("content", ""); ok && block.Type == "dynamic" {
				inner.body = content.body
			}
			found = append(found, inner)
		}
	}
	return found
}

// nth returns the region of one of count blocks. If the file has another number of
// them, it returns the only one or else r.
func (r region) nth(blockType, key string, index, count int) region {
	switch list := r.list(blockType, key); len(list) {
	case count:
		return list[index]
	case 1:
		return list[0]
	}
	return r
}

// named returns the region of the group or task of this name.
func (r region) named(blockType, key, name string) region {
	list := r.list(blockType, key)
	for _, candidate := range list {
		if label, ok := candidate.field("", "Name"); ok && label.object != nil && textOf(label.object) == name {
			return candidate
		}
		header, _, _ := strings.Cut(candidate.content(), "{")
		if label := strings.TrimPrefix(header, blockType); candidate.body != nil && strings.Trim(label, " \t\"") == name {
			return candidate
		}
	}
	if len(list) == 1 {
		return list[0]
	}
	return r
}

func (r region) content() string {
	return r.text[min(r.at.Start.Byte, len(r.text)):min(max(r.at.End.Byte, r.at.Start.Byte), len(r.text))]
}

// line is that of the region's field of this name, or else its first.
func (r region) line(name, key string) int {
	inner, _ := r.field(name, key)
	return inner.at.Start.Line
}

// lineOf finds a text of the job. It may be written in the region, or elsewhere
// as a local or a default, or be put together from parts, of which the hints are
// likely ones. If all fails, the line is the region's first.
func (r region) lineOf(text string, hints ...string) int {
	lineAt := func(offset int) int { return 1 + strings.Count(r.text[:offset], "\n") }
	for _, part := range append([]string{text}, hints...) {
		if at := strings.Index(r.content(), part); at >= 0 {
			return lineAt(r.at.Start.Byte + at)
		}
	}
	if at := strings.Index(r.text, text); at >= 0 {
		return lineAt(at)
	}
	return r.at.Start.Line
}

func textOf(expr hcl.Expression) string {
	if value, diags := expr.Value(nil); !diags.HasErrors() && !value.IsNull() && value.Type() == cty.String {
		return value.AsString()
	}
	return ""
}
