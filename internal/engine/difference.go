package engine

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/base/excerpt"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// NotYetKnown stands for a value that comes from a stage still to be applied.
	NotYetKnown = "(known after apply)"
	// longestValue is the most text that a plan shows of one value.
	longestValue = 200
)

// Difference is one field of a stage that a change would alter.
type Difference struct {
	Field string `json:"field"`
	From  any    `json:"from,omitempty"`
	To    any    `json:"to,omitempty"`
	// Drift says that the real state differs from what Usher applied.
	Drift bool `json:"drift,omitempty"`
}

// fields is a JSON object's leaves by their dotted paths.
type fields map[string]any

func fieldsOf(config string) fields {
	var object map[string]any
	_ = exact.Unmarshal([]byte(config), &object) // a stage with no config has no fields
	return fields{}.add("", object)
}

func (f fields) add(prefix string, object map[string]any) fields {
	for name, value := range object {
		if inner, ok := value.(map[string]any); ok && len(inner) > 0 {
			f.add(prefix+name+".", inner)
		} else {
			f[prefix+name] = value
		}
	}
	return f
}

// shown gives a field of a masked config, in which a whole object may be masked.
func (f fields) shown(path string) any {
	value, ok := f[path]
	if cut := strings.LastIndex(path, "."); !ok && cut > 0 && f.shown(path[:cut]) == templates.Mask {
		return templates.Mask
	}
	if text, ok := value.(string); ok {
		return excerpt.Of(text, longestValue)
	}
	return value
}

// configChanges compares a stage's config with the one that it is likely to get
// if its parents' outputs stay the same, and with the one that it gets if those
// are unknown. Where these two differ, the value is not yet known.
func configChanges(s *decide.Stage, likely, want templates.Instance) []Difference {
	before, after, provisional := fieldsOf(s.Config), fieldsOf(string(likely.Config)), fieldsOf(string(want.Config))
	shownBefore, shownAfter := fieldsOf(s.Masked), fieldsOf(string(likely.Masked))
	paths := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(paths)

	changes := []Difference{}
	for _, path := range slices.Compact(paths) {
		change := Difference{Field: path, From: shownBefore.shown(path), To: shownAfter.shown(path)}
		switch {
		case !reflect.DeepEqual(after[path], provisional[path]):
			change.To = NotYetKnown
		case reflect.DeepEqual(before[path], after[path]):
			continue
		case likely.Provisional && after[path] != nil:
			change.To = NotYetKnown // it may be a placeholder
		}
		if text, ok := after[path].(string); ok && strings.Contains(text, "\n") {
			change.From, change.To = nil, nil // a whole file: usher template diff shows it
		}
		changes = append(changes, change)
	}
	return changes
}

// driftChanges lists how a module's reading, and the fields of the stage's
// groups in Nomad, differ from what was applied.
func driftChanges(s *decide.Stage, reading stages.Reading, inNomad []string, secrets sensitive.Secrets) []Difference {
	var changes []Difference
	if reading.Missing {
		changes = append(changes, Difference{Field: "exists", From: false, To: true, Drift: true})
	}
	read, _ := json.Marshal(reading.Config) // what cannot be compared shows no drift
	actual, applied, shown := fieldsOf(string(read)), fieldsOf(s.Config), fieldsOf(s.Masked)
	for _, path := range slices.Sorted(maps.Keys(actual)) {
		if _, set := applied[path]; !set || exact.Equal(actual[path], applied[path]) {
			continue
		}
		change := Difference{Field: path, From: actual.shown(path), To: shown.shown(path), Drift: true}
		if change.To == templates.Mask || secrets.Within(actual[path]) {
			change.From = templates.Mask
		}
		changes = append(changes, change)
	}
	for _, field := range inNomad {
		changes = append(changes, Difference{Field: field, Drift: true})
	}
	return changes
}
