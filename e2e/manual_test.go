package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// tryPage has, for each page, the test that takes its examples and runs them.
var tryPage = map[string]func(*testing.T, *page){
	"README.md":                      tryReadme,
	"docs/tutorial.md":               tryTutorial,
	"docs/reference/api.md":          tryAPI,
	"docs/guides/batch.md":           tryBatch,
	"docs/reference/changes.md":      tryChanges,
	"docs/reference/client.md":       tryClient,
	"docs/reference/events.md":       tryEvents,
	"docs/reference/exec.md":         tryExec,
	"docs/reference/failures.md":     tryFailures,
	"docs/reference/gateway.md":      tryGateway,
	"docs/reference/go.md":           tryGo,
	"docs/reference/invitations.md":  tryInvitations,
	"docs/reference/job-files.md":    tryJobFiles,
	"docs/reference/jobs.md":         tryJobs,
	"docs/reference/kinds.md":        tryKinds,
	"docs/guides/manticore.md":       tryManticore,
	"docs/reference/modules.md":      tryModules,
	"docs/reference/operations.md":   tryOperations,
	"docs/reference/pools.md":        tryPools,
	"docs/reference/registry.md":     tryRegistry,
	"docs/reference/results.md":      tryResults,
	"docs/reference/revisions.md":    tryRevisions,
	"docs/reference/rollouts.md":     tryRollouts,
	"docs/reference/schedules.md":    trySchedules,
	"docs/reference/security.md":     trySecurity,
	"docs/reference/sign-in.md":      trySignIn,
	"docs/reference/sleep.md":        trySleep,
	"docs/reference/supervision.md":  trySupervision,
	"docs/reference/teams.md":        tryTeams,
	"docs/reference/templates.md":    tryTemplates,
	"docs/reference/volumes.md":      tryVolumes,
	"docs/reference/waiting-list.md": tryWaitingList,
}

// notTried names the other examples, each by some of its text.
var notTried = map[string][]string{
	"README.md":                    {"make test"},                   // would run these tests again
	"docs/tutorial.md":             {"make dev"},                    // dev_test.go runs usher dev
	"docs/design/development.md":   {"go test ./queue", "make sim"}, // would run tests too
	"docs/reference/operations.md": {"nomad job run"},               // needs ACLs, so deploy_test.go runs it
}

// followedApart is the guides that start a usher dev of their own. programs_*_test.go take all their examples.
var followedApart = []string{
	"docs/guides/class.md", "docs/guides/day-two.md", "docs/guides/previews.md", "docs/guides/sandboxes.md", "docs/guides/sharing.md",
}

// notRunnable is the languages of the blocks that are not examples to run. Sample output has none.
var notRunnable = []string{"", "json", "mermaid", "promql"}

func TestEveryExampleInTheManualWorksAsWritten(t *testing.T) {
	t.Parallel()
	top, _ := filepath.Glob("../docs/*.md")
	below, _ := filepath.Glob("../docs/*/*.md")
	for _, name := range slices.Concat(top, below, []string{"../README.md"}) {
		name = strings.TrimPrefix(name, "../")
		if slices.Contains(followedApart, name) {
			continue
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			p := readPage(t, name)
			for _, text := range notTried[name] {
				p.Take(text)
			}
			if try := tryPage[name]; try != nil {
				try(t, p)
			}
			for _, left := range p.blocks {
				if !slices.Contains(notRunnable, left.language) {
					t.Errorf("no test runs this example of %s; see tryPage and notTried:\n%s", name, left.text)
				}
			}
		})
	}
}

// page holds the fenced blocks of a page that no test has taken yet.
type page struct {
	t      *testing.T
	name   string
	blocks []fencedBlock
}

type fencedBlock struct{ language, text string }

func readPage(t *testing.T, name string) *page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", name))
	if err != nil {
		t.Fatal(err)
	}
	p := &page{t: t, name: name}
	for _, match := range regexp.MustCompile("(?ms)^ *```(\\w*)[^\n]*\n(.*?)^ *```").FindAllStringSubmatch(string(text), -1) {
		p.blocks = append(p.blocks, fencedBlock{match[1], match[2]})
	}
	return p
}

// Take returns what is left of the first block that has this text.
func (p *page) Take(text string) string {
	p.t.Helper()
	i := p.find(text)
	taken := p.blocks[i].text
	p.blocks = slices.Delete(p.blocks, i, i+1)
	return taken
}

// TakeBefore returns only the lines above the one that has this text, for a
// test that must look or act at that point. The rest stays to be taken.
func (p *page) TakeBefore(text string) string {
	p.t.Helper()
	block := &p.blocks[p.find(text)]
	above, _, _ := strings.Cut(block.text, text)
	above = above[:strings.LastIndex(above, "\n")+1]
	block.text = block.text[len(above):]
	return above
}

func (p *page) find(text string) int {
	p.t.Helper()
	i := slices.IndexFunc(p.blocks, func(block fencedBlock) bool { return strings.Contains(block.text, text) })
	if i < 0 {
		p.t.Fatalf("%s has no example with %q", p.name, text)
	}
	return i
}
