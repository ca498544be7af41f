package main

import (
	"maps"
	"slices"

	"github.com/usherq/usher/internal/wire"
)

// mostResultColumns keeps results that use their keys as data from making a row endless.
const mostResultColumns = 100

// resultColumns is the columns of usher results, as the first page of rows calls for them.
type resultColumns struct {
	inputs, results []string
	// more adds a column for the parts of results that have none, as those of a later page may not.
	more bool
}

func newResultColumns(first wire.RequestPage) *resultColumns {
	inputs, results := map[string]any{}, map[string]any{}
	for i := range first.Items {
		maps.Copy(inputs, inputsOf(&first.Items[i]))
		maps.Copy(results, flatResults(&first.Items[i]))
	}
	return &resultColumns{
		inputs:  slices.Sorted(maps.Keys(inputs)),
		results: slices.Sorted(maps.Keys(results))[:min(len(results), mostResultColumns)],
		more:    first.Next != "" || len(results) > mostResultColumns,
	}
}

// flatResults names each key of a stage's result STAGE.KEY, and a result that is no object STAGE.result.
func flatResults(r *wire.Request) map[string]any {
	flat := map[string]any{}
	for stage, result := range r.Results {
		fields, isObject := result.(map[string]any)
		if !isObject {
			fields = map[string]any{"result": result}
		}
		for key, value := range fields {
			flat[stage+"."+key] = value
		}
	}
	return flat
}

func (c *resultColumns) header() []string {
	names := []string{"index", "id"}
	for _, name := range c.inputs {
		if slices.Contains([]string{"index", "id", "state", "seconds", "time", "more_results", "reason"}, name) {
			name = "input." + name
		}
		names = append(names, name)
	}
	names = append(append(names, "state", "seconds"), c.results...)
	if c.more {
		names = append(names, "more_results")
	}
	return append(names, "reason")
}

// row has nil for an empty cell.
func (c *resultColumns) row(r *wire.Request) []any {
	cells := []any{nil, r.ID}
	if r.Index != nil {
		cells[0] = *r.Index
	}
	inputs, results := inputsOf(r), flatResults(r)
	for _, name := range c.inputs {
		cells = append(cells, inputs[name])
	}
	cells = append(cells, stateOf(r), nil)
	if took, ran := runTime(r); ran {
		cells[len(cells)-1] = took
	}
	for _, name := range c.results {
		cells = append(cells, results[name])
		delete(results, name)
	}
	switch {
	case len(results) > 0:
		cells = append(cells, results)
	case c.more:
		cells = append(cells, nil)
	}
	return append(cells, troubleOf(r))
}
