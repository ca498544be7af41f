package templates

import (
	"cmp"
	"encoding/json"

	"github.com/zclconf/go-cty/cty"
)

const otherID = "another"

// Vary gives the config that a stage would have in a request like the scope's,
// but with another ID and other placeholders for the stages that have not run.
// What the two configs lead to alike is therefore shared between requests. If the
// scope has no owner or no inputs, the owner or the required inputs differ too.
// Like Try, it gives the config of a stage that would not run.
func (t *Template) Vary(stage *Stage, scope Scope) (json.RawMessage, error) {
	scope.RequestID, scope.Owner = otherID, cmp.Or(scope.Owner, otherID)
	if scope.Inputs == nil {
		scope.Inputs = t.otherSampleInputs()
	}
	r, err := t.newRun(scope)
	if err != nil {
		return nil, err
	}
	r.varied = true
	instance, err := r.unconditionally(stage)
	return instance.Config, err
}

func (t *Template) otherSampleInputs() json.RawMessage {
	fields := fieldsOf(t.SampleInputs())
	for _, in := range t.Inputs {
		switch sample, err := parseJSON(fields[in.Name]); {
		case !in.Required || err != nil:
		case len(in.Options) > 0 && !in.kind.IsCollectionType():
			fields[in.Name] = encodeJSON(in.Options[len(in.Options)-1])
		default:
			fields[in.Name] = encodeJSON(plain(varied(sample)))
		}
	}
	return encodeJSON(fields)
}

// varied changes every text and number in a sample. A text that could be read
// as a number, or that ends in a port, still can and still does.
func varied(sample cty.Value) cty.Value {
	other, _ := cty.Transform(sample, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		switch {
		case part.IsNull():
		case part.Type() == cty.String:
			return cty.StringVal(part.AsString() + "2"), nil
		case part.Type() == cty.Number:
			return part.Add(cty.NumberIntVal(1)), nil
		}
		return part, nil
	})
	return other
}
