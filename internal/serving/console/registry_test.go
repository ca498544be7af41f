package console

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/registry"
)

func TestARegistryKeyOpensWithAllOfItsEntries(t *testing.T) {
	s := newLobby(t)
	const node = "0f0f0f0f-0000-4000-8000-000000000001"
	for subject, paths := range map[registry.Subject][]string{
		{Key: node}:                     {"nomad/name/hall-3", "nomad/status/ready", "address/se/lund"},
		{Key: "env", Owner: "ana"}:      {"usher/node/" + node, "usher/state/claimed"},
		{Key: "a/b ?&#", Owner: "ana"}:  {"address/dk", "colour/red"},
		{Key: "a/b ?&#", Owner: "else"}: {"address/no"},
	} {
		for _, path := range paths {
			check(t, s.options.Registry.Mirror(t.Context(), subject, []string{path}, []registry.Fact{{Path: path}}))
		}
	}
	ana := s.signedIn("ana")
	wantWords(t, ana.see("/ui/registry?q=address/se"), "hall-3", "1 matching entry", `href="/ui/registry?key=`+node+`"`)
	for _, query := range []string{"key=" + node, "q=+" + node} {
		wantWords(t, ana.see("/ui/registry?"+query), "3 entries", "nomad/status/ready", "address/se/lund")
	}
	wantWords(t, ana.see("/ui/registry?key=env&owner=ana"), "2 entries", "hall-3", `href="/ui/requests/env"`)

	const odd = "/ui/registry?key=a%2Fb+%3F%26%23&owner=ana"
	s.teacher.see("/ui/registry?q=address/dk", "key=a%2Fb&#43;%3F%26%23&amp;owner=ana")
	if page := s.teacher.see(odd, "colour/red"); strings.Contains(page, "address/no") {
		t.Error("another owner's key of the same name is shown")
	}
	s.signedIn("bo").call(403, "GET", odd, "")
	wantWords(t, ana.see("/ui/registry?key=gone"), "This key has no entries")
}
