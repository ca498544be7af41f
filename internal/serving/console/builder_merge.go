package console

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/authoring/builder"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// newer is what has been saved since the revision that a draft is based on.
type newer struct {
	// Revision is the newest of Revisions.
	Revision   int
	Revisions  []templates.Revision
	Diff       []diffLine
	Collisions []collision
}

type collision struct{ builder.Collision }

// ID changes with either side's lines, so a choice applies only to those that were shown.
func (c collision) ID() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q %q", c.File, c.Line, c.Mine, c.Theirs))
	return fmt.Sprintf("%x", sum[:8])
}

// compare finds the revisions that saving the draft would undo.
func (b *builderData) compare(v *visit) error {
	if b.Origin == "" || b.Name != b.Origin {
		return nil
	}
	_, revisions, err := v.standingRevisions(b.Origin)
	revisions = slices.DeleteFunc(revisions, func(r templates.Revision) bool { return r.Revision <= b.Base })
	if err != nil || len(revisions) == 0 {
		return err
	}
	b.Newer = &newer{Revision: revisions[0].Revision, Revisions: revisions}
	base, theirs, err := b.pullSides(v, refOf(b.Origin, b.Newer.Revision))
	if err != nil {
		return err
	}
	diff := templates.Diff(refOf(b.Origin, b.Base), base.Source(""), refOf(b.Origin, theirs.Revision), theirs.Source(""))
	b.Newer.Diff = (&templateData{Diff: wire.TemplateDiff{Diff: diff}}).DiffLines()
	b.mergedWith(base, theirs, func(c builder.Collision) bool {
		b.Newer.Collisions = append(b.Newer.Collisions, collision{c})
		return true
	})
	return nil
}

// merge bases the draft on the revision that was shown, even if there is a newer one by now.
func (b *builderData) merge(v *visit, revision string, choices map[string]string) error {
	base, theirs, err := b.pullSides(v, b.Origin+":"+revision)
	if err != nil {
		return err
	}
	undecided := false
	merged := b.mergedWith(base, theirs, func(c builder.Collision) bool {
		choice := choices[collision{c}.ID()]
		undecided = undecided || choice != "mine" && choice != "theirs"
		return choice == "mine"
	})
	if undecided {
		return errors.New("nothing was merged: choose a side wherever you both changed the same lines")
	}
	b.TemplateFiles, b.Base = merged, theirs.Revision
	return nil
}

func (b *builderData) pullSides(v *visit, ref string) (base, theirs wire.Pulled, err error) {
	if base, err = v.pull(refOf(b.Origin, b.Base)); err == nil {
		theirs, err = v.pull(ref)
	}
	return base, theirs, err
}

func (b *builderData) mergedWith(base, theirs wire.Pulled, keepMine func(builder.Collision) bool) wire.TemplateFiles {
	return wire.FilesOf(templates.Source{Files: builder.Merge(base.Source("").Files, b.Source("").Files, theirs.Source("").Files, keepMine)})
}
