package builder

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

var escapeTemplates = strings.NewReplacer("${", "$${", "%{", "%%{")

// literal writes text in place of the expression old. Lines take the place of a
// heredoc as a heredoc in the same style, whose last line always has an end.
func literal(text, old string) string {
	if !strings.HasPrefix(old, "<<") || !strings.Contains(text, "\n") {
		return quote(text)
	}
	text = strings.TrimSuffix(text, "\n") + "\n"
	oldLines, lines := strings.Split(old, "\n"), slices.Collect(strings.Lines(escapeTemplates.Replace(text)))
	marker := unused(strings.TrimLeft(oldLines[0], "<-"), func(marker string) bool {
		return slices.ContainsFunc(lines, func(line string) bool { return strings.TrimSpace(line) == marker })
	})
	closing := indentation(oldLines[len(oldLines)-1], 0) + marker

	styles := []string{"<<" + marker + "\n" + strings.Join(lines, "") + closing}
	if strings.HasPrefix(old, "<<-") {
		styles = slices.Insert(styles, 0, "<<-"+marker+"\n"+indented(lines, margin(oldLines[1:len(oldLines)-1]))+closing)
	}
	for _, heredoc := range styles {
		expr, problems := hclsyntax.ParseExpression([]byte(heredoc+"\n"), "", hcl.InitialPos)
		if read, _ := constant(expr); !problems.HasErrors() && read == text {
			return heredoc
		}
	}
	return quote(text)
}

// margin returns the indentation that HCL takes off the lines of a <<- heredoc.
func margin(lines []string) string {
	var indents []string
	for _, line := range lines {
		if strings.TrimSpace(line) != "" {
			indents = append(indents, indentation(line, 0))
		}
	}
	if len(indents) == 0 {
		return ""
	}
	return slices.MinFunc(indents, func(a, b string) int { return len(a) - len(b) })
}

// indented leaves blank lines as they are, since HCL takes nothing off those.
func indented(lines []string, margin string) string {
	var text strings.Builder
	for _, line := range lines {
		if strings.TrimSpace(line) != "" {
			text.WriteString(margin)
		}
		text.WriteString(line)
	}
	return text.String()
}
