package templates

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// jobKind is the one kind that this package knows, because its file is part of
// the template.
const jobKind = "job"

// jobFile is what can be told of a Nomad job file without Nomad, which alone
// decides what the file means.
type jobFile struct {
	name string
	at   hcl.Range
	// batch is set if its type is written out as that.
	batch bool
	// text is what Nomad is sent: UTF-8, with file() inlined.
	text      string
	variables []jobVariable
	uses      []variableUse
	// dispatch is nil unless the job is parameterized.
	dispatch *dispatch
	// ports lists the labels that are written out. morePorts says that there
	// may be others.
	ports     []string
	morePorts bool
	// services lists the fixed names under which services are registered.
	services []string
	// openers lists the custom delimiters of template blocks that variables reach.
	openers  []string
	warnings problems
}

type jobVariable struct {
	name, description string
	at                hcl.Range
	typeText          string
	kind              cty.Type
	// fallback is the default, or null if only Nomad can work that out.
	fallback            cty.Value
	required, sensitive bool
}

func (j *jobFile) variable(name string) *jobVariable {
	if i := slices.IndexFunc(j.variables, func(v jobVariable) bool { return v.name == name }); i >= 0 {
		return &j.variables[i]
	}
	return nil
}

var jobOpening = regexp.MustCompile(`(?m)^\s*job\s+("[^"\n]*"|[\w-]+)\s*\{|"(TaskGroups|taskGroups|taskgroups)"\s*:`)

func looksLikeJob(source sourceReader, name string) bool {
	text, err := source.readText(name)
	return err == nil && name != mainFile && !strings.HasSuffix(name, ".md") && jobOpening.MatchString(text)
}

func readJobFile(from origin, name string) (*jobFile, error) {
	text, err := from.source.readCode(name)
	if err != nil {
		return nil, err
	}
	label := from.label(name)
	if strings.HasPrefix(strings.TrimSpace(text), "{") || strings.HasSuffix(name, ".json") {
		return readJSONJob(label, text)
	}
	body, err := parseHCL(label, text)
	if err != nil {
		return nil, explainHCL1(err)
	}
	inlined, err := inlineFiles(from.source, name, text, body)
	if err == nil && inlined != text {
		body, err = parseHCL(label, inlined)
	}
	if err != nil {
		return nil, err
	}
	job := &jobFile{text: inlined, variables: variablesOf(body, inlined)}
	return job, job.inspect(label, body)
}

// hcl1Signs are the parser's complaints at what HCL1 allowed.
var hcl1Signs = []string{
	"Invalid argument name", "Argument or block definition required", "Invalid single-argument block definition",
	"Invalid escape sequence", "Unexpected comma after argument", "Attribute redefined", "Invalid multi-line string",
	"Extra characters after interpolation expression", "Argument definition required",
}

func explainHCL1(err error) error {
	var refused *Error
	if errors.As(err, &refused) && len(refused.Problems) > 0 {
		first := &refused.Problems[0]
		if slices.ContainsFunc(hcl1Signs, func(sign string) bool { return strings.HasPrefix(first.Message, sign) }) {
			first.Message += ` If this is HCL1 syntax, which Nomad has dropped, rewrite it as HCL2: one argument to a line,` +
				` quoted or dotted keys in a map such as meta = { "a.b" = "c" }, and $${…} for a shell's variables.`
		}
	}
	return err
}

func variablesOf(body *hclsyntax.Body, text string) []jobVariable {
	var variables []jobVariable
	constants := newEvaluator(maxJobWork, nil)
	for _, b := range body.Blocks {
		switch {
		case b.Type == "variable" && len(b.Labels) == 1 && hclsyntax.ValidIdentifier(b.Labels[0]):
			variables = append(variables, variableOf(b, text, constants))
		case b.Type == "variables":
			for _, attribute := range attributesOf(b.Body) {
				fallback := constantOrNull(attribute.Expr, constants)
				variables = append(variables, jobVariable{name: attribute.Name, at: attribute.NameRange, kind: cty.DynamicPseudoType, fallback: fallback})
			}
		}
	}
	return variables
}

func variableOf(b *hclsyntax.Block, text string, constants *evaluator) jobVariable {
	v := jobVariable{name: b.Labels[0], at: b.TypeRange, kind: cty.DynamicPseudoType, required: true}
	if attribute := b.Body.Attributes["type"]; attribute != nil {
		// A type that is wrong is left for Nomad to explain.
		if kind, diags := typeexpr.TypeConstraint(attribute.Expr); !diags.HasErrors() {
			at := attribute.Expr.Range()
			v.kind, v.typeText = kind, text[at.Start.Byte:at.End.Byte]
		}
	}
	if attribute := b.Body.Attributes["default"]; attribute != nil {
		v.required, v.fallback = false, constantOrNull(attribute.Expr, constants)
		// Nomad converts a default more freely than Bind does a client's value.
		var err error
		if v.fallback, err = convert.Convert(v.fallback, v.kind); err != nil || count(plain(v.fallback)) > maxInputValues {
			v.fallback = cty.NullVal(cty.DynamicPseudoType)
		}
	}
	if attribute := b.Body.Attributes["description"]; attribute != nil {
		v.description, _ = textOf(constantOrNull(attribute.Expr, constants))
	}
	sensitive, _ := literalAttribute(b.Body, "sensitive")
	v.sensitive = sensitive == "true"
	return v
}

func defaultsOf(variables []jobVariable) cty.Value {
	defaults := map[string]cty.Value{}
	for _, variable := range variables {
		if !variable.required {
			defaults[variable.name] = variable.fallback
		}
	}
	return cty.ObjectVal(defaults)
}

func constantOrNull(expr hclsyntax.Expression, constants *evaluator) cty.Value {
	val, err := constants.run(metered(expr))
	if err != nil || !val.IsWhollyKnown() || val.ContainsMarked() {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	return val
}

func literalAttribute(body *hclsyntax.Body, name string) (string, bool) {
	if attribute := body.Attributes[name]; attribute != nil {
		return literal(attribute.Expr)
	}
	return "", false
}
