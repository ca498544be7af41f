package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The server here is scripted, because the order of these events depends on a
// race between two callers that a real one does not repeat on demand.
func TestASupersededChangeEndsWithTheResultOfItsSuccessor(t *testing.T) {
	for outcome, want := range map[string]int{"applied": 0, "rolled_back": 1} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
			if !strings.HasSuffix(call.URL.Path, "/events") {
				fmt.Fprint(w, `{"id":"r","state":"claimed","change":{"id":"mine","state":"queued"},"outputs":{"url":"new"}}`)
				return
			}
			for _, step := range []string{"earlier rolled_back", "mine superseded", "later queued", "later " + outcome} {
				id, state, _ := strings.Cut(step, " ")
				fmt.Fprintf(w, `data: {"type":"change","state":"claimed","change":{"id":%q,"state":%q}}`+"\n\n", id, state)
			}
		}))
		out, progress, status := usher(t, "submit", "web", "--name", "pr-1", "--addr", server.URL)
		server.Close()
		if status != want || (out == "url = new\n") != (want == 0) {
			t.Errorf("after %s: status %d, output %q\n%s", outcome, status, out, progress)
		}
	}
}

func TestInputsComeFromAWindowsFileAndFromFlags(t *testing.T) {
	file := filepath.Join(t.TempDir(), "inputs.json")
	if err := os.WriteFile(file, []byte("\uFEFF{\"a\": [1],\r\n\"b\": 2}"), 0o600); err != nil {
		t.Fatal(err)
	}
	inputs, err := (&inputFlags{file: file, pairs: []string{`b=x,"y"=z`}}).inputs(nil)
	if err != nil || string(inputs["a"]) != "[1]" || string(inputs["b"]) != `"x,\"y\"=z"` {
		t.Errorf("got %s and %v", inputs, err)
	}
	for args, want := range map[string]string{
		"-i size":            "takes name=value",
		"-i a=1 -i a=2":      "given twice",
		"--input-file -":     "it is not valid JSON",
		"--not-before later": "a delay like 30m",
	} {
		if _, message, status := usher(t, strings.Fields("submit web "+args)...); status != exitUsage || !strings.Contains(message, want) {
			t.Errorf("%s: status %d, message %q", args, status, message)
		}
	}
}
