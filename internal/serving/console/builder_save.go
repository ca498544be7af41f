package console

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// saved says that the draft is now the revision that it is based on.
type saved struct {
	// Already is set if that had these files before, as it has when the answer to a save was lost.
	Already  bool
	Warnings []string
}

// NewWarnings are those of a save that the check had not shown, such as of importers that it broke.
func (b *builderData) NewWarnings() []string {
	return slices.DeleteFunc(slices.Clone(b.Saved.Warnings), func(warning string) bool { return slices.Contains(b.Warnings, warning) })
}

// save stores a revision, unless that would leave out a typed value or undo a revision that the draft has not seen.
func (b *builderData) save(v *visit, message string) error {
	if len(b.Refused) > 0 {
		return errors.New("a value that you typed is not in the draft. Correct it or discard it, and save again")
	}
	conflict := errors.New("that would undo a newer revision. Merge it, and save again")
	if b.Name != b.Origin {
		conflict = fmt.Errorf("there is a template %s already. Choose another name, or start from that template", b.Name)
	}
	head, standing, err := v.standingRevisions(b.Name)
	if err != nil {
		return err
	}
	if len(standing) > 0 {
		newest, err := v.pull(refOf(b.Name, standing[0].Revision))
		if err != nil {
			return err
		}
		if maps.EqualFunc(newest.Source("").Files, b.Source("").Files, bytes.Equal) {
			b.Origin, b.Base, b.Saved = b.Name, newest.Revision, &saved{Already: true}
			return nil
		}
	}
	if b.Name != b.Origin && head > 0 || len(standing) > 0 && standing[0].Revision > b.Base {
		return conflict
	}
	pushed, err := v.push(b.Name, head, wire.Push{TemplateFiles: b.TemplateFiles, Message: message})
	if refusedWith(err, http.StatusPreconditionFailed) != "" {
		return conflict
	}
	if err == nil {
		b.Origin, b.Base, b.Saved = b.Name, pushed.Revision.Revision, &saved{Warnings: pushed.Warnings}
	}
	return err
}

// standingRevisions returns a template's highest revision, and those that are not retracted, newest first.
func (v *visit) standingRevisions(name string) (head int, standing []templates.Revision, err error) {
	var revisions wire.TemplateRevisions
	if err := v.get("/templates/"+url.PathEscape(name)+"/revisions", &revisions); err != nil && refusedWith(err, http.StatusNotFound) == "" {
		return 0, nil, err
	}
	for _, revision := range revisions.Items {
		if head = max(head, revision.Revision); revision.Retracted == "" {
			standing = append(standing, revision)
		}
	}
	return head, standing, nil
}

// push stores the revision after head, and no other.
func (v *visit) push(name string, head int, body wire.Push) (pushed wire.Pushed, err error) {
	guarded := *v
	guarded.request = v.request.Clone(v.request.Context())
	guarded.request.Header.Set("If-Match", strconv.Itoa(head))
	err = guarded.call(http.MethodPost, "/templates/"+url.PathEscape(name), body, &pushed)
	return pushed, err
}

func refOf(name string, revision int) string {
	return templates.Ref{Name: name, Revision: revision}.String()
}
