package quota

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

type pattern struct {
	Parts []string `json:"parts"`
	Team  string   `json:"team"`
}

type limitEntry struct {
	Pool string           `json:"pool"`
	Most map[Resource]int `json:"most"`
	Over []string         `json:"over"`
}

// Index is the tree as the scripts read it, which queue/lua/lib/teams.lua describes.
func (t *Tree) Index() map[string]string {
	index := map[string]string{}
	if t == nil {
		return index
	}
	var patterns []pattern
	for _, name := range t.Names() {
		def, m := t.Teams[name], t.byName[name]
		for _, member := range def.Members {
			if strings.Contains(member, "*") {
				patterns = append(patterns, pattern{strings.Split(member, "*"), name})
			} else {
				index["owner:"+member] = name
			}
		}
		for _, group := range def.Groups {
			index["group:"+group] = name
		}
		if def.Parent != "" {
			index["parent:"+name] = def.Parent
		}
		if len(m.limit) > 0 {
			entry := limitEntry{Pool: m.pool, Most: map[Resource]int{}, Over: m.listFamily()}
			for key, n := range m.limit {
				entry.Most[key.Resource] = n
			}
			index["limit:"+name] = encode(entry)
		}
	}
	if len(patterns) > 0 {
		length := func(p pattern) int { return len(strings.Join(p.Parts, "")) }
		slices.SortStableFunc(patterns, func(a, b pattern) int { return cmp.Compare(length(b), length(a)) })
		index["patterns"] = encode(patterns)
	}
	return index
}

// InOrder names the teams that are defined, each before those below it.
func (t *Tree) InOrder() []string {
	return slices.DeleteFunc(t.root.listFamily(), func(name string) bool {
		_, defined := t.Teams[name]
		return !defined
	})
}

// listFamily names a team and all those below it.
func (m *team) listFamily() []string {
	names := []string{m.name}
	for _, child := range m.children {
		names = append(names, child.listFamily()...)
	}
	return names
}

func encode(value any) string {
	text, _ := json.Marshal(value) // It holds only strings and numbers.
	return string(text)
}
