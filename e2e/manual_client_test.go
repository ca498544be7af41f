package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func tryClient(t *testing.T, p *page) {
	tryGeneratedClient(t, p)
	p.Take("package main") // The next test runs it.
}

func TestTheClientTakesASandboxThoughAReplicaIsKilled(t *testing.T) {
	t.Parallel()
	source := readPage(t, "docs/reference/client.md").Take("package main")
	if lines := strings.Count(source, "\n"); lines >= 30 {
		t.Errorf("the program has %d lines", lines)
	}
	u := startUsher(t, usherOptions{})
	u.Push("sandbox", map[string]string{"web.nomad.hcl": taskJob{Name: "web"}.HCL(), "usher.hcl": `
		template "sandbox" { exec = true }
		pool { size = 1 }
		stage "job" "web" { file = "web.nomad.hcl" }`})
	program := buildOutside(t, source)
	u.awaitPool(1, 1)
	// The first replica runs the member. It dies when it has handed that over, and before the program hears of it.
	first, second := u.Replicas[0], u.AddReplica()
	kill := sync.OnceFunc(first.Kill)
	toFirst := losingReplies(t, first.URL, func(*http.Request) bool { kill(); return true })
	// The next connection breaks too, as the copy begins.
	toSecond := losingReplies(t, second.URL, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/copy") })

	sh := u.Terminal(map[string]string{"job.sh": "echo working; echo $((6 * 7)) >>local/result"})
	wantMention(t, sh.Run("USHER_ADDR="+toFirst+","+toSecond+","+second.URL+" '"+program+"'"), "working")
	if first.Serving() {
		t.Error("the program never called the first replica")
	}
	if result := strings.TrimSpace(sh.Run("cat result")); result != "42" {
		t.Errorf("the result is %q", result)
	}
	var all struct{ Items []struct{ State string } }
	if u.Via(second).Call(http.MethodGet, "/job", nil).OK().Into(&all); len(all.Items) != 1 || all.Items[0].State != "released" {
		t.Errorf("the requests are %+v", all.Items)
	}
}

// losingReplies returns the URL of a proxy that breaks the connection in place of some answers.
func losingReplies(t *testing.T, target string, lose func(*http.Request) bool) string {
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(target, "://") },
		ModifyResponse: func(r *http.Response) error {
			if lose(r.Request) {
				return http.ErrAbortHandler
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// buildOutside builds a program in a module of its own. That starts from our go.mod, so it needs no network.
func buildOutside(t *testing.T, source string) string {
	files := map[string]string{"main.go": source}
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join("..", name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	root, _ := filepath.Abs("..")
	folder := writeFiles(t, files)
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/program", "-require=github.com/usherq/usher@v0.0.0", "-replace=github.com/usherq/usher=" + root},
		{"build", "-buildvcs=false", "-o", "program", "."},
	} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = folder, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, output)
		}
	}
	return filepath.Join(folder, "program")
}

// tryGeneratedClient runs the page's commands on the packages that package.json pins.
func tryGeneratedClient(t *testing.T, p *page) {
	root, err := filepath.Abs("..")
	if err == nil {
		_, err = os.Stat(filepath.Join(root, "node_modules", "openapi-typescript"))
	}
	if err != nil {
		t.Fatalf("%v; run make test-tools", err)
	}
	u := startUsher(t, usherOptions{})
	u.pushWeightless("guestbook")
	sh := u.Terminal(map[string]string{"claim.mts": fillIn(t, p.Take("createClient"), "http://localhost:4700", u.URL())}, "npm_config_offline=true", "npm_config_update_notifier=false")
	sh.Run(`ln -s "` + root + `/node_modules" .`)
	p.TakeBefore("npx openapi-typescript") // npm install
	wantMention(t, sh.Run(`PATH="$PATH:`+root+`/.tools/node/bin"`+"\n"+p.Take("npx openapi-typescript")), "claimed 70 2h0m0s", "1 of them", "released")
}
