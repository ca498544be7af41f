package templates

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/usherq/usher/internal/base/backstage"
)

func init() { backstage.LoneMainFile = loneMainFile }

// loneMainFile writes out a lone job file's document. Its inputs, stage and output
// are those that the file has alone, so a live request can change to it.
func loneMainFile(files map[string][]byte) (string, error) {
	doc, err := loneDocument(origin{source: sourceReader{Source: Source{Files: files}}})
	if err != nil {
		return "", err
	}
	text := fmt.Sprintf("template %s {}\n", quote(doc.name))
	for _, b := range doc.blocks {
		labels := quote(b.name)
		if b.kind != "" {
			labels = quote(b.kind) + " " + labels
		}
		text += fmt.Sprintf("\n%s %s %s\n", b.keyword, labels, b.body.asHCL())
	}
	return string(hclwrite.Format([]byte(text))), nil
}

func (v *value) asHCL() string {
	if !v.isObject() {
		return v.text
	}
	var fields strings.Builder
	for _, key := range v.keys {
		written := key
		if !hclsyntax.ValidIdentifier(key) || key == "for" {
			written = quote(key)
		}
		fmt.Fprintf(&fields, "%s = %s\n", written, v.fields[key].asHCL())
	}
	return "{\n" + fields.String() + "}"
}
