package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/client/inside"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// openStage is oneStage for a job without a service, with its owner let in.
const openStage = `template "test" { exec = true }` + "\n" + `stage "job" "main" { file = "main.nomad.hcl" }` + "\n"

// underPolicy returns the options of an Usher whose Nomad token has only this policy.
func underPolicy(t *testing.T, stack *devstack.Stack, rules string) usherOptions {
	t.Helper()
	name := rand.Text()
	_, err := stack.Nomad().ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, _, err := stack.Nomad().ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{name}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return usherOptions{Stack: stack, Env: []string{"NOMAD_TOKEN=" + token.SecretID}}
}

// Inside is a request's one task, as this view's caller reaches it.
func (u *installation) Inside(id string) inside.Target {
	return inside.Target{URL: u.URL() + "/job/" + id, Header: http.Header{"Authorization": {"Bearer " + u.token}}}
}

// Sh runs a script in a request's task, and returns its output. It must succeed.
func (u *installation) Sh(id, script string) string {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), teststack.Patience)
	defer cancel()
	var out transcript
	if code, err := u.Inside(id).Exec(ctx, inside.Command{Args: []string{"sh", "-ec", script}, Stdout: &out, Stderr: &out}); code != 0 || err != nil {
		u.t.Fatalf("%s: exited with %d, %v: %s", script, code, err, &out)
	}
	return out.String()
}

// transcript is output that a test reads while it is written.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, p...)
	return len(p), nil
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.text)
}

func (s *transcript) await(t testing.TB, text string) {
	t.Helper()
	teststack.Eventually(t, "the output has "+text, func() bool { return strings.Contains(s.String(), text) })
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

// checkCommands is what exec must do under every driver.
func checkCommands(t *testing.T, u *installation, id string) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*teststack.Patience)
	defer cancel()

	// The input stays open, under which Nomad alone reports no exit.
	var stdout, stderr transcript
	silent, hush := io.Pipe()
	defer hush.Close()
	args := []string{"a b", "", "$HOME", "${NOMAD_TASK_DIR}", "`id`; *", "'\"\n\\", "-n", "größe"}
	command := u.Command(ctx, append([]string{"exec", id, "--", "sh", "-c", `printf '[%s]' "$@"; printf oops >&2; exit 7`, "sh"}, args...)...)
	command.Stdout, command.Stderr = &stdout, &stderr
	if _, err := command.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	if _ = command.Run(); command.ProcessState.ExitCode() != 7 || stdout.String() != "["+strings.Join(args, "][")+"]" || stderr.String() != "oops" {
		t.Errorf("exited with %d, and wrote %q and %q", command.ProcessState.ExitCode(), &stdout, &stderr)
	}

	var echoed bytes.Buffer
	data := noise(2 << 20)
	code, err := u.Inside(id).Exec(ctx, inside.Command{Args: []string{"cat"}, Stdin: bytes.NewReader(data), Stdout: &echoed})
	if code != 0 || err != nil || !bytes.Equal(echoed.Bytes(), data) {
		t.Errorf("cat gave back %d of %d bytes, or others: %d, %v", echoed.Len(), len(data), code, err)
	}
	if code, err := u.Inside(id).Exec(ctx, inside.Command{Args: []string{"no-such-program"}}); code != 127 || err != nil {
		t.Errorf("a missing program gave %d, %v", code, err)
	}

	var started transcript
	command = u.Command(ctx, "exec", id, "--", "sh", "-c", `trap 'touch local/stopped; exit' TERM HUP; sleep 600 & echo started; wait; touch local/stopped`)
	command.Stdout = &started
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	started.await(t, "started")
	_ = command.Process.Signal(os.Interrupt)
	if _ = command.Wait(); command.ProcessState.ExitCode() != 130 {
		t.Errorf("Ctrl-C gave %s", command.ProcessState)
	}
	u.Sh(id, "until [ -e local/stopped ]; do sleep 0.1; done")

	var screen transcript
	resized, exited := make(chan inside.Size, 1), make(chan int, 1)
	go func() {
		code, err := u.Inside(id).Exec(ctx, inside.Command{
			Args:  []string{"sh", "-c", `trap 'exit 9' INT; echo $TERM; while :; do stty size; sleep 0.1; done`},
			Stdin: silent, Stdout: &screen, Terminal: &inside.Terminal{Name: "vt100", Size: inside.Size{Rows: 31, Columns: 101}, Resized: resized},
		})
		if err != nil {
			code = -1
		}
		exited <- code
	}()
	screen.await(t, "vt100\r\n31 101")
	resized <- inside.Size{Rows: 40, Columns: 120}
	screen.await(t, "40 120")
	_, _ = hush.Write([]byte{3})
	if code := <-exited; code != 9 {
		t.Errorf("Ctrl-C on a terminal gave %d: %q", code, &screen)
	}
}

// checkSpares is what the shell that waits for a next command must do under every driver.
func checkSpares(t *testing.T, u *installation, id string) {
	// A spare is the command's parent, and its own arguments lack the command's.
	const report = `grep -q -e -marker /proc/$PPID/cmdline && exit; printf '[%s]' "$@"; cat`
	args := []string{"-marker", " a b ", "", "+", "$HOME", "`id`; *", `'"\`, `\n`}
	var out transcript
	teststack.Eventually(t, "a command finds a spare shell", func() bool {
		command := inside.Command{Args: append([]string{"sh", "-c", report, "sh"}, args...), Stdin: strings.NewReader("+in\n\nput"), Stdout: &out}
		if code, err := u.Inside(id).Exec(t.Context(), command); code != 0 || err != nil {
			t.Fatalf("exited with %d, %v", code, err)
		}
		return out.String() != ""
	})
	if want := "[" + strings.Join(args, "][") + "]+in\n\nput"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}

	// One that nobody takes ends. The line break keeps this command from taking it.
	u.Sh(id, `
		while grep -lsF "$NOMAD_ALLOC_ID" /proc/[0-9]*/environ | sed s/environ/cmdline/ | xargs grep -qs 'usher[_]line'; do sleep 0.5; done`)
}

// checkCopies is what cp must do under every driver.
func checkCopies(t *testing.T, u *installation, id string) {
	const odd = "-a $(b) 'c'"
	big := string(noise(1 << 20))
	from, back := writeFiles(t, map[string]string{"run": "#!/bin/sh\necho ran", "deep/" + odd: big}), t.TempDir()
	if err := cmp.Or(os.Chmod(from+"/run", 0o775), os.Symlink("run", from+"/alias")); err != nil {
		t.Fatal(err)
	}
	u.MustCLI("cp", from, id+":local/new/app")
	if got := u.Sh(id, "local/new/app/alias; ls -A local/new"); got != "ran\napp\n" {
		t.Errorf("got %q", got)
	}
	u.MustCLI("cp", id+":local/new/app", back)
	text, _ := os.ReadFile(filepath.Join(back, "app", "deep", odd))
	target, _ := os.Readlink(back + "/app/alias")
	if info, err := os.Stat(back + "/app/run"); err != nil || info.Mode() != 0o775 || target != "run" || string(text) != big {
		t.Errorf("the folder came back with %v, %v, a link to %q and %d bytes", info, err, target, len(text))
	}

	task := u.Inside(id)
	if err := cmp.Or(task.CopyIn(t.Context(), from+"/run", odd), task.CopyOut(t.Context(), odd, back+"/renamed"), task.CopyIn(t.Context(), back+"/.", "local/all")); err != nil {
		t.Fatal(err)
	}
	if got := u.Sh(id, "local/all/renamed"); got != "ran\n" {
		t.Errorf("got %q", got)
	}
	wantMention(t, fmt.Sprint(task.CopyOut(t.Context(), "local/absent", back)), "there is no file or folder local/absent")
}
