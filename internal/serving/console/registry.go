package console

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
	"github.com/usherq/usher/internal/serving/api"
)

const (
	// firstQuery selects what Usher itself fills in: nodes and environments.
	firstQuery = "nomad or usher"
	// A search shows so many of a key's entries, and a page asks for so many nodes' names.
	entryRows, mostNodeNames = 4, 50

	nodeNamePath = registry.NomadRoot + "/name"
	runsOnPath   = registry.UsherRoot + "/node"
)

type registryData struct {
	Keys []registryKey
	// Whole is set if the page is that of one key, with all of its entries.
	Whole                 bool
	Search, Problem, Next string
	// nodeNames has "" for a key that is no node.
	nodeNames map[string]string
}

type registryKey struct {
	registry.Subject
	// Node is the name of the node that the key is, and IsRequest says that it is a request's ID.
	Node      string
	IsRequest bool
	// Total counts the entries, of which Rows may have only the first.
	Total int
	Rows  []registryRow
}

type registryRow struct {
	registry.Entry
	// RunsOn is the node that the path names, if its name is known.
	RunsOn *registryKey
}

// Href is the key's own page.
func (k registryKey) Href() string {
	return "/ui/registry?" + withParameter(url.Values{"key": {k.Key}}, "owner", k.Owner).Encode()
}

func registryPage(v *visit) (*page, error) {
	data := &registryData{Search: strings.TrimSpace(v.query.Get("q")), nodeNames: map[string]string{}}
	var err error
	if key := v.query.Get("key"); key != "" {
		err = data.open(v, registry.Subject{Key: key, Owner: v.query.Get("owner")})
	} else {
		err = data.search(v)
	}
	return &page{file: "registry.html", Title: "Registry", Section: "registry", Live: polled, Data: data}, err
}

// search takes the text as a query or, if that finds nothing, as a key.
func (d *registryData) search(v *visit) error {
	d.Search = cmp.Or(d.Search, firstQuery)
	var found registry.Page
	err := v.get("/registry?limit=25&"+withParameter(v.passOn("cursor"), "q", d.Search).Encode(), &found)
	if d.Problem = strings.TrimPrefix(refusedWith(err, http.StatusUnprocessableEntity), "q: "); d.Problem == "" && err != nil {
		return err
	}
	d.Next = found.Next
	for _, match := range found.Items {
		d.add(v, match, entryRows)
	}
	if len(d.Keys) == 0 {
		if entries, _ := v.entriesOf(registry.Subject{Key: d.Search}, ""); len(entries) > 0 { // Any text may have been typed.
			d.Problem = ""
			d.addWhole(v, entries)
		}
	}
	return nil
}

func (d *registryData) open(v *visit, subject registry.Subject) error {
	entries, err := v.entriesOf(subject, "")
	if d.Whole = true; len(entries) > 0 {
		d.addWhole(v, entries)
	}
	return err
}

func (d *registryData) addWhole(v *visit, entries []registry.Entry) {
	d.Whole = true
	d.add(v, registry.Match{Subject: entries[0].Subject, Entries: entries}, len(entries))
}

func (d *registryData) add(v *visit, match registry.Match, rows int) {
	key := registryKey{Subject: match.Subject, Total: len(match.Entries)}
	key.IsRequest = slices.ContainsFunc(match.Entries, func(e registry.Entry) bool { return query.Under(e.Path, registry.UsherRoot) })
	if match.Owner == "" {
		key.Node = d.nodeName(v, match.Key)
	}
	for _, entry := range match.Entries[:min(len(match.Entries), rows)] {
		row := registryRow{Entry: entry}
		if id, isNode := strings.CutPrefix(entry.Path, runsOnPath+"/"); isNode && d.nodeName(v, id) != "" {
			row.RunsOn = &registryKey{Subject: registry.Subject{Key: id}, Node: d.nodeName(v, id)}
		}
		key.Rows = append(key.Rows, row)
	}
	d.Keys = append(d.Keys, key)
}

func (d *registryData) nodeName(v *visit, key string) string {
	if _, asked := d.nodeNames[key]; !asked && len(d.nodeNames) < mostNodeNames {
		d.nodeNames[key] = ""
		if entries, _ := v.entriesOf(registry.Subject{Key: key}, nodeNamePath); len(entries) > 0 { // The ID will do without.
			d.nodeNames[key] = query.Unescape(path.Base(entries[0].Path))
		}
	}
	return d.nodeNames[key]
}

func (v *visit) entriesOf(subject registry.Subject, under string) ([]registry.Entry, error) {
	var list api.EntryList
	err := v.get("/registry/entries/"+url.PathEscape(subject.Key)+"?"+url.Values{"owner": {subject.Owner}, "path": {under}}.Encode(), &list)
	return list.Items, err
}
