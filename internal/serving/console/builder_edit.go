package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/authoring/builder"
)

// edit is one step in the builder. Op says which of the other fields count.
type edit struct {
	Op         string `json:"op"`
	Stage      string `json:"stage,omitempty"`
	Field      string `json:"field,omitempty"`
	Value      string `json:"value,omitempty"`
	Key        string `json:"key,omitempty"`
	Expression bool   `json:"expression,omitempty"`
	// Before is what the editor held when typing into the file Field began.
	Before string `json:"before,omitempty"`
	// Choices has "mine" or "theirs" for each collision of a merge, by its ID.
	Choices map[string]string `json:"choices,omitempty"`
}

// refusedEdit is a value for a stage's field or, with no Field, for its name.
type refusedEdit struct {
	edit
	Reason string `json:"reason"`
}

// Short is enough of the value to know it by.
func (r refusedEdit) Short() string { return shorten(strings.Join(strings.Fields(r.Value), " "), 40) }

func errNotText(file string) error {
	return fmt.Errorf("%s is not UTF-8 text, so the builder cannot edit it; save it as UTF-8 and push it again", file)
}

func (b *builderData) apply(v *visit, e edit) error {
	b.Stage = cmp.Or(e.Stage, b.Stage)
	switch e.Op {
	case "", "select", "forget":
	case "type":
		return b.write(e.Field, builder.Type(b.Files[e.Field], e.Before, e.Value))
	case "show":
		b.File = cmp.Or(e.Value, b.Shown())
		return b.write(b.File, b.Files[b.File])
	case "drop":
		delete(b.Files, e.Value)
	case "name":
		b.Name = cmp.Or(strings.TrimSpace(e.Value), b.Name)
		if draft, err := b.open(v); err == nil { // a push does not need the name in the text
			return b.change(draft, e)
		}
	case "merge":
		return b.merge(v, e.Value, e.Choices)
	case "save":
		if err := b.save(v, e.Value); err != nil {
			return fmt.Errorf("nothing was saved: %w", err)
		}
	default:
		draft, err := b.open(v)
		if err != nil {
			return err
		}
		return b.change(draft, e)
	}
	return nil
}

func (b *builderData) write(file, text string) error {
	if _, opaque := b.Base64[file]; opaque {
		return errNotText(file)
	}
	b.Files[file] = text
	return nil
}

func (b *builderData) change(draft *builder.Draft, e edit) (err error) {
	selected := b.Stage
	switch e.Op {
	case "name":
		err = draft.Retitle(b.Name)
	case "add":
		selected, err = draft.Add(e.Value)
	case "remove":
		err = draft.Remove(e.Stage)
	case "rename":
		selected, err = e.Value, draft.Rename(e.Stage, e.Value)
	case "set":
		err = draft.Set(e.Stage, e.Field, e.Value, e.Expression)
	case "connect":
		err = draft.Connect(e.Stage, e.Field, e.Value, e.Key)
	case "publish":
		err = draft.Publish(e.Stage, e.Value)
	default:
		err = fmt.Errorf("the builder has no edit %q; reload the page, which keeps your draft", e.Op)
	}
	if err == nil {
		b.Files, b.Stage = draft.Files, selected
	}
	return err
}

// record notes how an edit ended. A typed value that was refused is kept until
// another takes its place, or it is discarded, or its stage is removed.
func (b *builderData) record(e edit, err error) {
	typed := e.Op == "set" || e.Op == "rename"
	if err != nil && !typed {
		b.Refusal = capital(err.Error())
		return
	}
	b.Refused = slices.DeleteFunc(b.Refused, func(r refusedEdit) bool {
		replaced := r.Field == e.Field && (typed || e.Op == "connect" || e.Op == "forget")
		return r.Stage == e.Stage && (replaced || e.Op == "remove")
	})
	if err != nil {
		b.Refused = append(b.Refused, refusedEdit{e, capital(err.Error())})
		return
	}
	for i := range b.Refused {
		if e.Op == "rename" && b.Refused[i].Stage == e.Stage {
			b.Refused[i].Stage = e.Value
		}
	}
}
