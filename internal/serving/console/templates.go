package console

import (
	"net/url"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func galleryPage(v *visit) (*page, error) {
	var list wire.Templates
	err := v.get("/templates", &list)
	return &page{file: "gallery.html", Title: "Templates", Section: "templates", Live: polled, Data: list}, err
}

type templateData struct {
	wire.Template
	Graph graph
	// The rest is for authors.
	Revisions []templates.Revision
	Log       []templates.Entry
	Diff      wire.TemplateDiff
}

func templatePage(v *visit) (*page, error) {
	data, path := &templateData{}, "/templates/"+v.segment("name")
	err := v.get(path, &data.Template)
	if v.me.Is(auth.Author) {
		// A revision that no longer loads needs its history more than any other.
		name, _, _ := strings.Cut(v.request.PathValue("name"), ":")
		if data.Name = name; err != nil {
			data.Warnings = []string{err.Error()}
		}
		err = data.addHistory(v, "/templates/"+url.PathEscape(name))
	}
	data.Graph = templateGraph(data.Template)
	return &page{file: "template.html", Title: data.Name, Section: "templates", Live: polled, Data: data}, err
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
	d.Revisions, d.Log = revisions.Items, log.Items
	if !v.me.CanAuthor(d.Name) {
		return nil // a diff shows files
	}
	between := v.passOn("from", "to")
	if !between.Has("to") && len(d.Revisions) > 0 {
		between.Set("to", text(d.Revisions[0].Revision))
	}
	return v.get(path+"/diff?"+between.Encode(), &d.Diff)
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
