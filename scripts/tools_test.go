package scripts_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
)

// machine is a checkout on a computer that has the usual shell tools,
// but no conda, no Redis and no package manager. A local server with tiny
// stand-in programs plays HashiCorp's releases.
type machine struct {
	checkout, path, releases string
	tamper                   atomic.Bool
	downloads                atomic.Int32
}

func newMachine(t *testing.T) *machine {
	m := &machine{checkout: t.TempDir(), path: t.TempDir()}
	for _, program := range strings.Fields("uname curl wget unzip sha256sum shasum grep cut mkdir rm ln chmod id") {
		if path, err := exec.LookPath(program); err == nil {
			if err := os.Symlink(path, filepath.Join(m.path, program)); err != nil {
				t.Fatal(err)
			}
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/{product}/{version}/{file}", m.serveRelease)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.releases = server.URL
	return m
}

func (m *machine) serveRelease(w http.ResponseWriter, r *http.Request) {
	m.downloads.Add(1)
	product, version := r.PathValue("product"), r.PathValue("version")
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	program, _ := files.Create(product)
	fmt.Fprintf(program, "#!/bin/sh\necho %s v%s\n", product, version)
	_ = files.Close()

	if strings.HasSuffix(r.PathValue("file"), "_SHA256SUMS") {
		for _, arch := range []string{"amd64", "arm64"} {
			fmt.Fprintf(w, "%x  %s_%s_%s_%s.zip\n", sha256.Sum256(archive.Bytes()), product, version, runtime.GOOS, arch)
		}
		return
	}
	if m.tamper.Load() {
		archive.WriteByte(0)
	}
	_, _ = w.Write(archive.Bytes())
}

func (m *machine) provide(t *testing.T, program, script string) {
	if err := os.WriteFile(filepath.Join(m.path, program), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
}

func (m *machine) setUp(groups ...string) (string, error) {
	script, _ := filepath.Abs("tools.sh")
	command := exec.Command("/bin/sh", append([]string{script}, groups...)...)
	command.Dir = m.checkout
	command.Env = append(command.Environ(), "PATH="+m.path, "HASHICORP_RELEASES="+m.releases, "no_proxy=127.0.0.1")
	output, err := command.CombinedOutput()
	return string(output), err
}

func (m *machine) installed(path string) string {
	output, _ := exec.Command(filepath.Join(m.checkout, ".tools", path)).Output()
	return strings.TrimSpace(string(output))
}

func TestWithoutCondaToolsComeFromReleasesOnce(t *testing.T) {
	m := newMachine(t)
	m.provide(t, "valkey-server", "echo the system Valkey")
	for range 2 {
		if output, err := m.setUp("servers", "nomad-new"); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	for path, want := range map[string]string{
		"bin/nomad": "nomad v1.6.3", "bin/consul": "consul v1.7.3",
		"bin/redis-server": "the system Valkey", "nomad-new/bin/nomad": "nomad v1.11.3",
	} {
		if got := m.installed(path); got != want {
			t.Errorf("%s says %q, want %q", path, got, want)
		}
	}
	if got := m.downloads.Load(); got != 6 {
		t.Errorf("%d downloads, want an archive and its checksums for each of three programs", got)
	}
}

func TestRedisComesFromThePackageManagerWhenCondaFails(t *testing.T) {
	m := newMachine(t)
	m.provide(t, "conda", "exit 1")
	m.provide(t, "packaged", "echo the packaged Redis")
	m.provide(t, "sudo", `exec "$@"`)
	m.provide(t, "apt-get", `[ "$*" != "install -y redis-server" ] || ln -s packaged "$PATH/redis-server"`)
	if output, err := m.setUp("servers"); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if got := m.installed("bin/redis-server"); got != "the packaged Redis" {
		t.Errorf("redis-server says %q", got)
	}
}

func TestAnArchiveWithTheWrongChecksumIsRefusedAndOneMessageSaysWhatToInstall(t *testing.T) {
	m := newMachine(t)
	m.tamper.Store(true)
	output, err := m.setUp("servers")
	if err == nil || m.installed("bin/nomad") != "" {
		t.Fatalf("set-up accepted the archive:\n%s", output)
	}
	cause, advice, _ := strings.Cut(output, "Set-up did not finish")
	if !strings.Contains(cause, "does not match its published checksum") {
		t.Errorf("the cause is not named:\n%s", output)
	}
	for _, want := range []string{"micromamba", "Nomad 1.6.3", "Consul 1.7.3", "Redis 7"} {
		if !strings.Contains(advice, want) {
			t.Errorf("the advice does not mention %s:\n%s", want, output)
		}
	}
}
