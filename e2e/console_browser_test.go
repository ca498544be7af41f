package e2e

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// browser is a headless Chromium, driven by the DevTools protocol over a pair of
// pipes. The tests need a dozen of its commands, and a library's bindings for
// all of them would take longer to compile than these tests take to run.
type browser struct {
	commands *os.File
	log      string

	mu       sync.Mutex
	lastID   int
	replies  map[int]chan devtoolsMessage
	problems map[string][]string // what each session's console has logged
}

type devtoolsMessage struct {
	ID                int
	SessionID, Method string
	Params, Result    json.RawMessage
	Error             *struct{ Message string }
}

func findBrowser(t *testing.T) string {
	for _, name := range []string{
		cmp.Or(os.Getenv("USHER_BROWSER"), "chromium"), "chromium-browser", "google-chrome",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("there is no Chromium or Chrome on PATH; run make test-console, or set USHER_BROWSER")
	return ""
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	command := exec.Command(findBrowser(t), "--headless", "--remote-debugging-pipe", "--user-data-dir="+dir,
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-extensions", "--disable-dev-shm-usage", "--no-proxy-server", "--hide-scrollbars",
		"--allow-pre-commit-input", // Otherwise a page that has loaded drops clicks and keys until its first frame.
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost", "about:blank")
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--no-sandbox") // it refuses to run as root otherwise
	}
	b := &browser{log: filepath.Join(t.TempDir(), "log"), replies: map[int]chan devtoolsMessage{}, problems: map[string][]string{}}
	log, err := os.Create(b.log)
	check(err)
	defer log.Close()
	itsInput, commands, err := os.Pipe()
	check(err)
	defer itsInput.Close()
	answers, itsOutput, err := os.Pipe()
	check(err)
	defer itsOutput.Close()

	b.commands, command.Stderr, command.ExtraFiles = commands, log, []*os.File{itsInput, itsOutput}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(command.Start())
	go b.read(answers)
	t.Cleanup(func() {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // its own group, with its helpers
		_ = command.Wait()
		_ = commands.Close()
	})
	return b
}

// inOneBrowser runs tests side by side, each in tabs of its own.
func inOneBrowser(t *testing.T, tests map[string]func(*testing.T, *browser)) {
	t.Parallel()
	b := startBrowser(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

func (b *browser) read(answers *os.File) {
	defer answers.Close()
	for reader := bufio.NewReader(answers); ; {
		frame, err := reader.ReadBytes(0)
		var message devtoolsMessage
		if err != nil || json.Unmarshal(frame[:len(frame)-1], &message) != nil {
			return
		}
		b.mu.Lock()
		if reply := b.replies[message.ID]; reply != nil {
			reply <- message
			delete(b.replies, message.ID)
		} else if message.isProblem() {
			b.problems[message.SessionID] = append(b.problems[message.SessionID], string(message.Params))
		}
		b.mu.Unlock()
	}
}

// isProblem is true of what the browser's console would show in red, which
// includes a failed call and a breach of the content security policy. The browser
// fetches a tab's icon when it likes, which may be while a test has cut the connection.
func (m devtoolsMessage) isProblem() bool {
	var params struct {
		Type  string
		Entry struct{ Level, Text, URL string }
	}
	_ = json.Unmarshal(m.Params, &params) // other events have other shapes
	if strings.HasSuffix(params.Entry.URL, "/icon.svg") && strings.Contains(params.Entry.Text, "net::ERR") {
		return false
	}
	return m.Method == "Runtime.exceptionThrown" ||
		m.Method == "Runtime.consoleAPICalled" && params.Type == "error" ||
		m.Method == "Log.entryAdded" && params.Entry.Level == "error"
}

// takeProblems returns what a session has logged since it was last asked.
func (b *browser) takeProblems(session string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer delete(b.problems, session)
	return b.problems[session]
}

// send runs a command in a session, or with "" in the browser itself.
func (b *browser) send(session, method string, params object, result any) error {
	command, reply := object{"method": method}, make(chan devtoolsMessage, 1)
	if session != "" {
		command["sessionId"] = session
	}
	if params != nil {
		command["params"] = params
	}
	b.mu.Lock()
	b.lastID++
	command["id"], b.replies[b.lastID] = b.lastID, reply
	b.mu.Unlock()
	frame, err := json.Marshal(command)
	if err == nil {
		_, err = b.commands.Write(append(frame, 0))
	}
	if err != nil {
		return fmt.Errorf("%w; the browser's log ends:\n%s", err, devstack.Tail(b.log, 10))
	}
	select {
	case message := <-reply:
		if message.Error != nil {
			return errors.New(message.Error.Message)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(message.Result, result)
	case <-time.After(teststack.Patience):
		return fmt.Errorf("no answer; the browser's log ends:\n%s", devstack.Tail(b.log, 10))
	}
}
