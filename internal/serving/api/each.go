package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/wire"
)

// inputSet is inputs by name.
type inputSet = map[string]json.RawMessage

// eachSchema stands for a wire.Each in the OpenAPI document.
type eachSchema struct{}

// Schema implements [huma.SchemaProvider].
func (eachSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{
		{Type: huma.TypeArray, Items: &huma.Schema{}}, {Type: huma.TypeObject, AdditionalProperties: true},
	}}
}

// expand gives the inputs of each member that `each` describes.
func expand(each wire.Each) iter.Seq2[inputSet, error] {
	if each[0] == '[' {
		return expandList(each)
	}
	return expandProduct(each)
}

func errTooManyMembers() error {
	return invalid("each", "an array has at most %d members; submit the rest as another", wire.MaxMembers)
}

// expandList reads one item at a time, since all of them at once would take many times their text.
func expandList(each wire.Each) iter.Seq2[inputSet, error] {
	return func(yield func(inputSet, error) bool) {
		decoder := json.NewDecoder(bytes.NewReader(each))
		_, _ = decoder.Token() // It is valid JSON.
		if !decoder.More() {
			yield(nil, invalid("each", "the list is empty; an array needs at least one member"))
		}
		for i := 0; decoder.More(); i++ {
			var item json.RawMessage
			_ = decoder.Decode(&item)
			inputs, err := readItem(i, item)
			if !yield(inputs, err) || err != nil {
				return
			}
		}
	}
}

func readItem(i int, item json.RawMessage) (inputSet, error) {
	field := fmt.Sprintf("each[%d]", i)
	switch {
	case i == wire.MaxMembers:
		return nil, errTooManyMembers()
	case len(item) > maxBody:
		return nil, invalid(field, "a member's inputs take at most %d MiB", maxBody>>20)
	}
	inputs, err := wire.ParseObject(item)
	if err != nil {
		return nil, invalid(field, "%v", err)
	}
	return inputs, nil
}

// expandProduct counts through the inputs in the order of their names, the last fastest.
func expandProduct(each wire.Each) iter.Seq2[inputSet, error] {
	return func(yield func(inputSet, error) bool) {
		values, total, err := readProduct(each)
		if err != nil {
			yield(nil, err)
			return
		}
		names := slices.Sorted(maps.Keys(values))
		for i := range total {
			inputs := make(inputSet, len(names))
			for _, name := range slices.Backward(names) {
				inputs[name], i = values[name][i%len(values[name])], i/len(values[name])
			}
			if !yield(inputs, nil) {
				return
			}
		}
	}
}

func readProduct(each wire.Each) (values map[string][]json.RawMessage, total int, _ error) {
	if len(each) > maxBody {
		return nil, 0, invalid("each", "only a list of members may be over %d MiB", maxBody>>20)
	}
	given, err := wire.ParseObject(each)
	if err != nil || len(given) == 0 {
		return nil, 0, invalid("each", `expected a list of inputs, or each input's values, such as {"n": {"from": 1, "to": 200}}`)
	}
	values, total = map[string][]json.RawMessage{}, 1
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if values[name], err = readValues("each."+name, given[name]); err != nil {
			return nil, 0, err
		}
		if total *= len(values[name]); total > wire.MaxMembers {
			return nil, 0, errTooManyMembers()
		}
	}
	return values, total, nil
}

// readValues takes a list, or a range that includes both its ends.
func readValues(field string, text json.RawMessage) (values []json.RawMessage, _ error) {
	if json.Unmarshal(text, &values) == nil {
		if len(values) == 0 {
			return nil, invalid(field, "give at least one value")
		}
		return values, nil
	}
	var span struct {
		From, To *wholeNumber
		Step     wholeNumber
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&span) != nil || span.From == nil || span.To == nil {
		return nil, invalid(field, `expected a list of values, or whole numbers such as {"from": 1, "to": 200, "step": 1}`)
	}
	step := cmp.Or(span.Step, 1)
	if *span.To < *span.From || step < 0 {
		return nil, invalid(field, "a range counts upwards, so it cannot go from %d to %d in steps of %d", *span.From, *span.To, step)
	}
	steps := uint64(*span.To-*span.From) / uint64(step) //nolint:gosec // The difference is right even where it wraps.
	if steps >= wire.MaxMembers {
		return nil, errTooManyMembers()
	}
	for i := range wholeNumber(steps) + 1 {
		values = append(values, strconv.AppendInt(nil, int64(*span.From+i*step), 10))
	}
	return values, nil
}
