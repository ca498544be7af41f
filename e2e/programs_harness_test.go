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
		g.sh.Run(`ln -s "REPOSITORY/.tools/programs" .tools/
			.tools/programs/bin/postgres --version || { echo "run scripts/tools.sh programs"; exit 1; }`, "REPOSITORY", repository)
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

// OpenProgramsToNobody is for PostgreSQL, which under root runs as nobody. If the repository is closed
// to other users, the programs are installed anew. A copy would still read the original's files.
func (g guide) OpenProgramsToNobody() {
	if os.Geteuid() != 0 {
		return
	}
	repository, _ := filepath.Abs("..")
	// It may have to download them, which can take longer than Run waits.
	shell, _ := g.sh.launch(`if ! setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups env .tools/programs/bin/postgres --version; then
			rm .tools/programs
			(umask 022 && "REPOSITORY/scripts/tools.sh" programs)
		fi`, []string{"REPOSITORY", repository})
	if code := shell.Wait(); code != 0 {
		g.t.Fatalf("installing the programs exited with %d", code)
	}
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
