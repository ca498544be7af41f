package templates

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func importing(name, text string, refs ...string) Source {
	list := strings.ReplaceAll(fmt.Sprintf("%q", refs), " ", ", ")
	return named(name, fmt.Sprintf("template %q { import = %s }\n%s", name, list, text))
}

const baseText = `template "base" { repair = false }
input "size" {
  default = "small"
  options = ["small", "large"]
}
stage "job" "web" {
  file = "web.hcl"
  vars = { memory = 10, addr = input.size, peers = ["a", "b"] }
}
output "url" { value = stage.web.services.http.address }
lease {
  idle = "10m"
  max  = "1h"
}`

func TestImportsMergeObjectsAndReplaceOtherValues(t *testing.T) {
	s := newStore(t)
	push(t, s,
		named("base", baseText, "web.hcl", webJob),
		named("limits", `lease { max = "2h" }`),
		importing("shop", `input "size" { default = "large" }
stage "job" "web" {
  vars = { peers = ["c"] }
}`, "base", "limits:1"))

	template := resolve(t, s, "shop")
	equal(t, template.Pins, "shop:1 base:1 limits:1")
	equal(t, template.Lease, Lease{Idle: 10 * time.Minute, Max: 2 * time.Hour})
	equal(t, template.Repair, false)
	config := evaluate(t, template, "web", Scope{Inputs: bind(t, template, `{}`)}).Config
	equal(t, field(config, "vars"), `{"addr":"large","memory":10,"peers":["c"]}`)
	equal(t, field(config, "source"), string(encodeJSON(webJob)))
	equal(t, template.Merged()[2], MergedBlock{`stage "job" "web"`, []MergedValue{
		{"file", `"web.hcl"`, "base:1", mainFile, 7},
		{"vars.memory", "10", "base:1", mainFile, 8},
		{"vars.addr", "input.size", "base:1", mainFile, 8},
		{"vars.peers", `["c"]`, "shop:1", mainFile, 4},
	}})

	_, err := resolve(t, s, "limits").Bind(nil)
	says(t, err, "can be imported, but not requested")
}

func TestPinsHoldThoughAnImportsTagMoves(t *testing.T) {
	s := newStore(t)
	push(t, s, described("base", "one"), described("base", "two"))
	tag(t, s, "base:1", "stable")
	push(t, s, importing("left", "", "base:2"), importing("right", "", "base:stable"), importing("shop", "", "base:stable", "left", "right"))
	before := resolve(t, s, "shop")
	equal(t, before.Pins, "shop:1 base:1 left:1 base:2 right:1")

	tag(t, s, "base:2", "stable")
	equal(t, resolve(t, s, "shop").Description, "two")
	pinned, err := NewStore(s.client, "{test}:").Pinned(t.Context(), before.Pins)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, []string{pinned.Description, pinned.Pins}, []string{"one", before.Pins})
}

func TestAnImportCycleIsPrinted(t *testing.T) {
	s := newStore(t)
	push(t, s, described("a", ""), importing("b", "", "a"), importing("c", "", "b"))
	_, err := s.Push(t.Context(), importing("a", "", "c"), PushOptions{})
	says(t, err, "b:1/usher.hcl:1", "cycle: a -> c -> b -> a")
}

func TestACycleMadeByMovingATagIsRefusedAtRequest(t *testing.T) {
	s := newStore(t)
	push(t, s, described("a", ""), described("b", ""), importing("b", "", "a"))
	tag(t, s, "b:1", "stable")
	push(t, s, importing("a", "", "b:stable"))
	tag(t, s, "b:2", "stable")
	_, err := s.Resolve(t.Context(), "a")
	says(t, err, "cycle: a -> b:stable -> a")
}

func TestImportsHaveLimits(t *testing.T) {
	s := newStore(t)
	push(t, s, described("t0", ""))
	for i := 1; i <= maxImportDepth; i++ {
		push(t, s, importing(fmt.Sprint("t", i), "", fmt.Sprint("t", i-1)))
	}
	_, err := s.Push(t.Context(), importing("deep", "", "t8"), PushOptions{})
	says(t, err, "deeper than the limit of 8")
	_, err = s.Push(t.Context(), importing("wide", "", "t7", "t7", "t7", "t7", "t7"), PushOptions{})
	says(t, err, "limit of 32 imports")
	_, err = s.Push(t.Context(), importing("lost", "", "t1:9"), PushOptions{})
	says(t, err, "usher.hcl:1: cannot import t1:9")
}

func TestImportersShowWhoAChangeBreaks(t *testing.T) {
	s := newStore(t)
	push(t, s, named("base", baseText, "web.hcl", webJob))
	tag(t, s, "base", "stable")
	push(t, s,
		importing("follows", `output "size" { value = input.size }`, "base"),
		importing("pins", "", "base:stable"),
		importing("through", "", "pins"),
		described("base", "without the input"))

	importers, err := s.Importers(t.Context(), "base")
	equal(t, err, nil)
	latest := []string{Latest}
	equal(t, importers, []Importer{
		{Name: "follows", Revision: 1, Tags: latest, Import: "base:latest", Resolved: 2, Broken: `usher.hcl:2: unknown input "size"; there are none`},
		{Name: "pins", Revision: 1, Tags: latest, Import: "base:stable", Resolved: 1},
		{Name: "through", Revision: 1, Tags: latest, Import: "base:stable", Resolved: 1, Indirect: true},
	})
	_, err = s.Untag(t.Context(), "base", "stable", TagOptions{})
	says(t, err, "pins:1 imports base:stable")
}

func TestARetractedImportRefusesWhoeverPinnedIt(t *testing.T) {
	s := newStore(t)
	push(t, s, described("base", "one"), described("base", "two"), importing("pins", "", "base:2"), importing("follows", "", "base"))
	_, err := s.Retract(t.Context(), "base:2", RetractOptions{Reason: "it leaks"})
	equal(t, err, nil)
	equal(t, resolve(t, s, "follows").Description, "one")
	_, err = s.Resolve(t.Context(), "pins")
	if says(t, err, "pins:1 imports base:2", "it leaks"); !errors.Is(err, ErrRetracted) {
		t.Errorf("%v is not ErrRetracted", err)
	}
}
