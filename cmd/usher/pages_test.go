package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// pages returns the text of the README and of each page of the manual, by path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	top, _ := filepath.Glob("../../docs/*.md")
	below, _ := filepath.Glob("../../docs/*/*.md")
	texts := map[string]string{}
	for _, path := range slices.Concat(top, below, []string{"../../README.md"}) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func TestPagesNameOnlyCommandsAndFlagsThatExist(t *testing.T) {
	mention := regexp.MustCompile("(?m)(?:^|`|\\$ )usher ([a-z][^`#|\n]*)")
	for path, text := range pages(t) {
		for _, match := range mention.FindAllStringSubmatch(text, -1) {
			root := rootCommand(&app{stdout: io.Discard, stderr: io.Discard})
			root.InitDefaultCompletionCmd()
			words := strings.Fields(match[1])
			command, rest, _ := root.Find(words)
			if command == root {
				t.Errorf("%s: there is no command usher %s", path, match[1])
			}
			for _, word := range rest {
				name, isFlag := strings.CutPrefix(strings.Trim(word, "[],."), "--")
				if name, _, _ = strings.Cut(name, "="); isFlag && name != "" && name != "help" && command.Flag(name) == nil {
					t.Errorf("%s: %s has no flag --%s", path, command.CommandPath(), name)
				}
			}
		}
	}
}

func TestPagesLinkOnlyToWhatExists(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```")
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`[^a-z0-9\n #_-]`)
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			page, _ := os.ReadFile(target)
			headings := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(string(page)), ""), " ", "-")
			if _, err := os.Stat(target); err != nil || match[2] != "" && !strings.Contains(headings, "#-"+match[2]+"\n") {
				t.Errorf("%s: the link %s leads nowhere", path, match[0][1:])
			}
		}
	}
}
