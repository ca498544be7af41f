//go:build programs

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// guide is a reader of a page that starts a usher dev of its own.
type guide struct {
	*page
	sh *terminal
	u  *installation // a client of the reader's usher dev

	welcome string // what usher dev printed
}

// startGuide runs the page's block that starts usher dev, in a folder with a copy of the
// examples. The test fails if it ends without having taken every other block.
func startGuide(t *testing.T, name string) guide {
	dependOnSources()
	addr, temp := teststack.Ports(t).Addr(0), shortTempDir(t)
	g := guide{page: readPage(t, name), u: &installation{t: t, Stack: new(devstack.Stack), via: &replica{URL: "http://" + addr}}}
	g.sh = &terminal{Dir: temp, t: t, addr: addr, env: []string{
		"PATH=" + filepath.Dir(usherBinary) + ":" + os.Getenv("PATH"),
		"USHER_ADDR=" + g.u.URL(), "USHER_LISTEN=" + addr, "TMPDIR=" + temp, "no_proxy=*",
	}}
	repository, _ := filepath.Abs("..")
	g.sh.Run(`chmod 711 . && cp -R "REPOSITORY/examples" . && mkdir -m 755 .tools`, "REPOSITORY", repository)
	start := g.Take("usher dev")
	if strings.Contains(start, ".tools/programs") {
		g.providePrograms(repository)
	}

	shell, printed := g.sh.launch(start+"echo $! >dev.pid", nil)
	if code := shell.Wait(); code != 0 {
		t.Fatalf("starting usher dev exited with %d", code)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(g.sh.Read("dev.pid")))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// If it were killed, as root, its tasks' folders would stay mounted.
		_ = syscall.Kill(pid, syscall.SIGTERM)
		select {
		case <-shell.Gone():
		case <-time.After(teststack.Patience):
			t.Error("usher dev did not stop")
		}
		for _, left := range g.blocks {
			if !t.Failed() && !slices.Contains(notRunnable, left.language) {
				t.Errorf("no test runs this example of %s:\n%s", name, left.text)
			}
		}
	})
	teststack.Eventually(t, "usher dev is ready", func() bool { return strings.Contains(printed(), "Ctrl-C stops everything") })
	g.welcome = printed()
	g.u.token = strings.TrimSpace(g.sh.Run(`echo "$USHER_TOKEN"`))
	return g
}

// providePrograms links to the repository's programs. Under root PostgreSQL runs as nobody, so if the
// repository is closed to other users they are installed anew. A copy would still read the original's files.
func (g guide) providePrograms(repository string) {
	script := `ln -s "REPOSITORY/.tools/programs" .tools/
		.tools/programs/bin/postgres --version || { echo "run scripts/tools.sh programs"; exit 1; }`
	if os.Geteuid() == 0 {
		script += `
			if ! setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups env .tools/programs/bin/postgres --version; then
				rm .tools/programs
				(umask 022 && "REPOSITORY/scripts/tools.sh" programs)
			fi`
	}
	g.sh.Run(script, "REPOSITORY", repository)
}

// PointNomad runs the page's block that gives the reader a nomad command for their usher dev.
func (g guide) PointNomad() {
	nomad, err := devstack.Find("nomad")
	if err != nil {
		g.t.Fatal(err)
	}
	g.sh.Run(`mkdir .tools/bin && ln -s "PROGRAM" .tools/bin/nomad`, "PROGRAM", nomad)
	g.sh.Run(g.Take("NOMAD-URL"), "NOMAD-URL", pick(g.t, g.welcome, `Nomad +(http\S+)`))
}

// Revealed is an output of one of the caller's own requests, even a sensitive one.
func (u *installation) Revealed(id, output string) string {
	u.t.Helper()
	return u.Call(http.MethodGet, "/job/"+id+"?reveal=true", nil).Request().Output(output)
}
