package templates

import (
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// MergedBlock is a block as it stands once imports are merged.
type MergedBlock struct {
	// Header is the block's first line, such as stage "job" "web".
	Header string        `json:"header"`
	Values []MergedValue `json:"values"`
}

// MergedValue is one value, and the revision that had the last word on it.
type MergedValue struct {
	// Key leads to the value through any objects, as in vars.memory.
	Key        string `json:"key"`
	Expression string `json:"expression"`
	// Origin is a revision, such as "base:2".
	Origin string `json:"origin"`
	File   string `json:"file"`
	Line   int    `json:"line"`
}

// Merged lists every value of the template with its origin.
func (t *Template) Merged() []MergedBlock {
	blocks := make([]MergedBlock, len(t.merged.blocks))
	for i, b := range t.merged.blocks {
		merged := MergedBlock{Header: header(b.keyword, b.kind, b.name), Values: []MergedValue{}}
		if b.keyword == "template" {
			merged.Header = header(b.keyword, t.Name)
		}
		b.body.leaves(nil, func(path []string, leaf *value) {
			text := leaf.text
			if b.keyword == "input" && path[0] == "default" && t.input(b.name).Sensitive {
				text = Mask
			}
			file := strings.TrimPrefix(leaf.at.Filename, leaf.origin.label(""))
			merged.Values = append(merged.Values, MergedValue{dotted(path), text, leaf.origin.pin, file, leaf.at.Start.Line})
		})
		blocks[i] = merged
	}
	return blocks
}

func dotted(path []string) string {
	key := path[0]
	for _, step := range path[1:] {
		if hclsyntax.ValidIdentifier(step) {
			key += "." + step
		} else {
			key += "[" + strconv.Quote(step) + "]"
		}
	}
	return key
}
