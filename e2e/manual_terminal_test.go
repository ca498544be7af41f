package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// terminal runs shell commands as a user types them: in one folder, with usher,
// nomad and consul on PATH, and with what earlier commands have exported.
type terminal struct {
	Dir string

	t    testing.TB
	addr string // stands in for port 4700
	env  []string
}

// Terminal opens one that talks to this installation, in a folder with these
// files, which may be nil. All that it starts is killed when the test ends.
func (u *installation) Terminal(files map[string]string, env ...string) *terminal {
	u.t.Helper()
	programs := u.t.TempDir()
	for _, name := range []string{"nomad", "consul"} {
		path, err := devstack.Find(name)
		if err == nil {
			err = os.Symlink(path, filepath.Join(programs, name))
		}
		if err != nil {
			u.t.Fatal(err)
		}
	}
	_, addr, _ := strings.Cut(u.URL(), "://")
	return &terminal{Dir: writeFiles(u.t, files), t: u.t, addr: addr, env: slices.Concat(u.Env(), []string{
		"PATH=" + filepath.Dir(usherBinary) + ":" + programs + ":" + os.Getenv("PATH"),
		"USHER_ADDR=" + u.URL(), "USHER_LISTEN=" + addr, "USHER_TOKEN=" + u.token, "no_proxy=*",
	}, env)}
}

// Run runs a script with sh -e, and returns all that it printed. Placeholders
// are old, new, old, new; each must occur.
func (s *terminal) Run(script string, placeholders ...string) string {
	s.t.Helper()
	printed, code := s.try(script, placeholders)
	if code != 0 {
		s.t.Fatalf("this exited with %d:\n%s", code, script)
	}
	return printed
}

func (s *terminal) try(script string, placeholders []string) (printed string, code int) {
	s.t.Helper()
	process, read := s.launch(script, placeholders)
	select {
	case <-process.Exited():
	case <-time.After(2 * teststack.Patience):
		s.t.Fatalf("this did not end:\n%s", script)
	}
	code = process.Wait()
	return read(), code
}

// Start is Run for a script that goes on until Ctrl-C. It returns a way to read what has been printed so far.
func (s *terminal) Start(script string, placeholders ...string) (printed func() string) {
	s.t.Helper()
	_, printed = s.launch(script, placeholders)
	return printed
}

// Replay runs the lines of a transcript that begin with "$ ". They must print
// its other lines, in that order, though with any spacing.
func (s *terminal) Replay(transcript string, placeholders ...string) string {
	s.t.Helper()
	var script, shown string
	for line := range strings.Lines(transcript) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			script += command
		} else {
			shown += line
		}
	}
	printed := s.Run(script, placeholders...)
	if !strings.Contains(singleSpaced(printed), singleSpaced(shown)) {
		s.t.Errorf("this did not print what is shown:\n%s", transcript)
	}
	return printed
}

// Shows is Run for a script whose output a page shows; see hasLines.
func (s *terminal) Shows(script, sample string, placeholders ...string) string {
	s.t.Helper()
	printed := s.Run(script, placeholders...)
	if !hasLines(printed, sample) {
		s.t.Fatalf("this did not print what the page shows:\n%s\n%s", script, sample)
	}
	return printed
}

// ComesToShow repeats a script until it succeeds and prints what a page shows. Until then it may fail, as grep does.
func (s *terminal) ComesToShow(script, sample string) {
	s.t.Helper()
	teststack.Eventually(s.t, script+"prints\n"+sample, func() bool {
		printed, code := s.try(script, nil)
		return code == 0 && hasLines(printed, sample)
	})
}

// hasLines reports whether a text has the lines of a sample, in order and with any
// spacing, though perhaps with others between. In the sample, … stands for any text.
func hasLines(text, sample string) bool {
	var lines, patterns []string
	for line := range strings.Lines(text) {
		lines = append(lines, singleSpaced(line))
	}
	for line := range strings.Lines(sample) {
		if line = singleSpaced(line); line != "" {
			patterns = append(patterns, "^"+strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")+"$")
		}
	}
	return regexp.MustCompile("(?m)" + strings.Join(patterns, "(?s:.*)")).MatchString(strings.Join(lines, "\n"))
}

// Read returns one of the user's files.
func (s *terminal) Read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

// Edit replaces text in one of the user's files; see fillIn.
func (s *terminal) Edit(name string, replacements ...string) {
	s.t.Helper()
	if err := os.WriteFile(filepath.Join(s.Dir, name), []byte(fillIn(s.t, s.Read(name), replacements...)), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *terminal) launch(script string, placeholders []string) (*devstack.Process, func() string) {
	s.t.Helper()
	_, port, _ := strings.Cut(s.addr, ":")
	script = fillIn(s.t, strings.ReplaceAll(script, ":4700", ":"+port), placeholders...)
	if strings.Contains(script, "0.0.0.0") {
		s.t.Fatalf("this would listen beyond loopback:\n%s", script)
	}
	log := filepath.Join(s.t.TempDir(), "log")
	process, err := devstack.StartProcess(devstack.Command{
		Path: "/bin/sh", Dir: s.Dir, Env: s.env, Log: log,
		Args: []string{"-ec", "if [ -e .exported ]; then . ./.exported; fi\n" + script + "\nexport -p >.exported"},
	})
	if err != nil {
		s.t.Fatal(err)
	}
	printed := func() string {
		text, _ := os.ReadFile(log)
		return string(text)
	}
	s.t.Cleanup(func() {
		if process.Close(); strings.Contains(printed(), "DATA RACE") {
			s.t.Fail()
		}
		s.t.Logf("$ %s\n%s", strings.TrimSpace(script), devstack.Tail(log, 60))
	})
	return process, printed
}

// fillIn replaces placeholders, given as old, new, old, new. Each must occur.
func fillIn(t testing.TB, text string, placeholders ...string) string {
	t.Helper()
	for pair := range slices.Chunk(placeholders, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("there is no %q to replace in:\n%s", pair[0], text)
		}
	}
	return strings.NewReplacer(placeholders...).Replace(text)
}

// pick returns what the one group of a pattern matches in a text.
func pick(t testing.TB, text, pattern string) string {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing is like %s in:\n%s", pattern, text)
	}
	return match[1]
}

func singleSpaced(text string) string { return strings.Join(strings.Fields(text), " ") }
