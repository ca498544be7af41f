package console

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func galleryPage(v *visit) (*page, error) {
	var list wire.Templates
	err := v.get("/templates?"+v.passOn("archived").Encode(), &list)
	for i, summary := range list.Items {
		list.Items[i].Unavailable = inPageWords(summary.Unavailable)
	}
	return &page{file: "gallery.html", Title: "Templates", Section: "templates", Live: polled, Data: list}, err
}

type templateData struct {
	wire.Template
	Graph graph
	// The rest is for authors. Source is the revision that the builder opens.
	Source    string
	Revisions []templates.Revision
	Log       []templates.Entry
	Diff      wire.TemplateDiff
	// NoDiff says why the revisions that were asked for cannot be compared.
	NoDiff string
}

// unusableRevision has the API's answers to a revision that does not exist or does not load.
var unusableRevision = []int{http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity}

func templatePage(v *visit) (*page, error) {
	data, ref := &templateData{}, v.request.PathValue("name")
	err := v.get("/templates/"+url.PathEscape(ref), &data.Template)
	data.Source = templates.Ref{Name: data.Name, Revision: data.Revision}.String()
	if why := refusedWith(err, unusableRevision...); why != "" && v.me.Is(auth.Author) {
		err = data.describeBroken(v, ref, why)
	}
	if err == nil && v.me.Is(auth.Author) {
		err = data.addHistory(v, "/templates/"+url.PathEscape(data.Name))
	}
	data.Graph = templateGraph(data.Template)
	return &page{file: "template.html", Title: data.Name, Section: "templates", Live: polled, Data: data}, err
}

// describeBroken stands in for a revision that no longer loads, which needs its history and the builder more than any other.
func (d *templateData) describeBroken(v *visit, ref, why string) error {
	d.Name, _, _ = strings.Cut(ref, ":")
	d.Source, d.Warnings = ref, []string{why}
	var archived wire.Templates
	err := v.get("/templates?archived=true", &archived)
	d.Archived = slices.ContainsFunc(archived.Items, func(one templates.Summary) bool { return one.Name == d.Name })
	return err
}

func (d *templateData) addHistory(v *visit, path string) error {
	var revisions wire.TemplateRevisions
	if err := v.get(path+"/revisions", &revisions); err != nil {
		return err
	}
	var log wire.TemplateLog
	if err := v.get(path+"/log?limit=50", &log); err != nil {
		return err
	}
	d.Revisions, d.Log, d.Tags = revisions.Items, log.Items, map[string]int{}
	for _, revision := range d.Revisions {
		for _, tag := range revision.Tags {
			d.Tags[tag] = revision.Revision
		}
	}
	if !v.me.CanAuthor(d.Name) {
		return nil // a diff shows files
	}
	between := url.Values{"from": {strings.TrimSpace(v.query.Get("from"))}, "to": {strings.TrimSpace(v.query.Get("to"))}}
	if between.Get("to") == "" {
		between.Set("to", text(d.Head()))
	}
	err := v.get(path+"/diff?"+between.Encode(), &d.Diff)
	if d.NoDiff = refusedWith(err, unusableRevision...); d.NoDiff != "" {
		return nil
	}
	return err
}

// Head is the highest revision.
func (d *templateData) Head() int {
	if len(d.Revisions) == 0 {
		return 0
	}
	return d.Revisions[0].Revision
}

// CopiedBy returns the revision that a rollback stored again as this one, or zero.
func (d *templateData) CopiedBy(revision int) int {
	for _, entry := range d.Log {
		if entry.Action == templates.ActionRollback && entry.Revision == revision {
			return entry.From
		}
	}
	return 0
}

// Deed says what an entry's author did.
func (*templateData) Deed(e templates.Entry) string {
	switch e.Action {
	case templates.ActionPush:
		return fmt.Sprintf("pushed revision %d", e.Revision)
	case templates.ActionRollback:
		return fmt.Sprintf("rolled back to revision %d, as revision %d", e.From, e.Revision)
	case templates.ActionTag:
		return fmt.Sprintf("pointed %s at revision %d", e.Tag, e.Revision)
	case templates.ActionUntag:
		return fmt.Sprintf("removed %s from revision %d", e.Tag, e.From)
	case templates.ActionRetract:
		return fmt.Sprintf("retracted revision %d", e.Revision)
	case backstage.ActionArchive:
		return "archived it"
	case backstage.ActionRestore:
		return "restored it"
	}
	return e.Action
}

type diffLine struct{ Class, Text string }

// DiffLines returns the diff with a class for the colour of each line.
func (d *templateData) DiffLines() (lines []diffLine) {
	for line := range strings.Lines(d.Diff.Diff) {
		class := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[line[0]]
		if strings.HasPrefix(line, "+++ ") || strings.HasPrefix(line, "--- ") {
			class = "hunk"
		}
		lines = append(lines, diffLine{class, line})
	}
	return lines
}

func templateGraph(template wire.Template) graph {
	nodes := make([]node, len(template.Stages))
	for i, stage := range template.Stages {
		nodes[i] = node{ID: stage.Name, Label: stage.Name, Note: stage.Kind, Parents: stage.Parents}
	}
	return layOut(nodes)
}
