package templates

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// Nomad's API refuses the functions that read files, so each call is replaced
// by its result before the job is sent. Line numbers are kept.

// fileCalls returns the outermost calls that read files, in order.
func fileCalls(body *hclsyntax.Body) []*hclsyntax.FunctionCallExpr {
	var all, outermost []*hclsyntax.FunctionCallExpr
	_ = hclsyntax.VisitAll(body, func(node hclsyntax.Node) hcl.Diagnostics {
		call, ok := node.(*hclsyntax.FunctionCallExpr)
		if ok && slices.Contains([]string{"file", "filebase64", "fileexists", "fileset"}, call.Name) && len(call.Args) > 0 {
			all = append(all, call)
		}
		return nil
	})
	slices.SortFunc(all, func(a, b *hclsyntax.FunctionCallExpr) int {
		return cmp.Compare(a.Range().Start.Byte, b.Range().Start.Byte)
	})
	end := 0
	for _, call := range all {
		if call.Range().Start.Byte >= end {
			outermost, end = append(outermost, call), call.Range().End.Byte
		}
	}
	return outermost
}

// pathEvaluator works out file names from a job's locals and these variables.
func pathEvaluator(body *hclsyntax.Body, variables cty.Value) *evaluator {
	const passes = 4
	locals, known := localsOf(body), map[string]cty.Value{}
	e := newEvaluator(maxJobWork, map[string]cty.Value{"var": variables, "local": cty.EmptyObjectVal})
	// Every path is within the job's folder, so abspath has nothing to add.
	e.ctx.Functions = map[string]function.Function{"abspath": textFunc(func(name string) (string, error) { return name, nil })}
	for range passes {
		for _, name := range slices.Sorted(maps.Keys(locals)) {
			if _, done := known[name]; done {
				continue
			}
			if val, err := e.run(metered(locals[name])); err == nil {
				known[name] = val
			}
		}
		e.ctx.Variables["local"] = cty.ObjectVal(known)
	}
	return e
}

func (e *evaluator) path(expr hclsyntax.Expression) (string, bool) {
	return textOf(constantOrNull(expr, e))
}

// beside resolves a name against a job file's folder, which it may not leave.
func beside(job, name string) (string, bool) {
	name = path.Clean(strings.ReplaceAll(name, `\`, "/"))
	return path.Join(path.Dir(job), name), fs.ValidPath(name)
}

// includedFiles lists the files that a job reads when its variables have their
// defaults.
func includedFiles(source sourceReader, job string) []string {
	text, _ := source.readCode(job)
	body, err := parseHCL(job, text)
	if err != nil {
		return nil
	}
	var names []string
	paths := pathEvaluator(body, defaultsOf(variablesOf(body, text)))
	for _, call := range fileCalls(body) {
		if name, known := paths.path(call.Args[0]); known {
			if name, inside := beside(job, name); inside {
				names = append(names, name)
			}
		}
	}
	return names
}

func inlineFiles(source sourceReader, job, text string, body *hclsyntax.Body) (string, error) {
	calls := fileCalls(body)
	if len(calls) == 0 {
		return text, nil
	}
	var out strings.Builder
	var p problems
	in, done := inliner{source, job, text, pathEvaluator(body, cty.DynamicVal)}, 0
	for _, call := range calls {
		at := call.Range()
		result, err := in.result(call)
		if err != nil {
			p.addError(at, err)
		}
		lost := max(at.End.Line-at.Start.Line-strings.Count(result, "\n"), 0)
		out.WriteString(text[done:at.Start.Byte] + "(" + result + strings.Repeat("\n", lost) + ")")
		if done = at.End.Byte; out.Len() > maxText {
			return "", problemAt(at, "with the files that it reads, the job is larger than the limit of %d MiB", maxText>>20)
		}
	}
	return out.String() + text[done:], p.err()
}

type inliner struct {
	source    sourceReader
	job, text string
	paths     *evaluator
}

// result gives an expression for what a call returns.
func (in inliner) result(call *hclsyntax.FunctionCallExpr) (string, error) {
	if call.Name == "fileset" {
		return "", fmt.Errorf("%s() is not supported; list the files by name", call.Name)
	}
	written, known := in.paths.path(call.Args[0])
	if !known {
		return in.lookup(call)
	}
	name, inside := beside(in.job, written)
	name, exists := in.source.find(name)
	switch {
	case !inside:
		return "", fmt.Errorf("%s(%q) is outside the job file's folder; copy the file beside the job file", call.Name, written)
	case call.Name == "fileexists":
		return strconv.FormatBool(exists), nil
	case !exists:
		return "", fmt.Errorf("%s(%q): there is no such file in the job file's folder (a link that leads outside it is not followed)", call.Name, written)
	}
	return in.content(call.Name, name)
}

func (in inliner) content(function, name string) (string, error) {
	switch function {
	case "fileexists":
		return "true", nil
	case "filebase64":
		return quote(base64.StdEncoding.EncodeToString(in.source.Files[name])), nil
	}
	text, err := in.source.readText(name)
	return quote(text), err
}

// lookup serves a call whose argument depends on a variable, with a map of the
// files that were pushed beside the job.
func (in inliner) lookup(call *hclsyntax.FunctionCallExpr) (string, error) {
	var entries []string
	folder := strings.TrimPrefix(path.Dir(in.job)+"/", "./")
	for _, name := range in.source.names() {
		relative, inside := strings.CutPrefix(name, folder)
		if content, err := in.content(call.Name, name); err == nil && inside && name != in.job && name != mainFile {
			entries = append(entries, quote(relative)+" = "+content)
		}
	}
	arg := call.Args[0]
	if inner, ok := arg.(*hclsyntax.FunctionCallExpr); ok && inner.Name == "abspath" && len(inner.Args) == 1 {
		arg = inner.Args[0]
	}
	table := "{" + strings.Join(entries, ", ") + "}"
	key := `trimprefix(` + in.text[arg.Range().Start.Byte:arg.Range().End.Byte] + `, "./")`
	switch {
	case call.Name == "fileexists":
		return "lookup(" + table + ", " + key + ", false)", nil
	case len(entries) == 0:
		return "", fmt.Errorf("%s() names a file that is not known at push or is not in the job file's folder; "+
			"write the name out, or push a folder that holds the files it may name", call.Name)
	}
	return table + "[" + key + "]", nil
}

// quote writes text as an HCL string on one line, in which nothing is expanded.
func quote(text string) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case r == '$' || r == '%' || r < ' ':
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String() + `"`
}
