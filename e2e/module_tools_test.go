package e2e

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

// probe is a module that a test scripts, and that records what it is told. Left
// alone it makes nothing and gives its config's "value" back.
type probe struct {
	// The hooks are set before serve, and may be called from several goroutines.
	onPlan    func(stages.Call) stages.Plan
	onApply   func(stages.Call) stages.Result
	onDestroy func(stages.Call) stages.Result
	onRead    func(stages.Call) stages.Reading

	// silent makes the module accept calls and never answer them.
	silent atomic.Bool
	url    string

	mu      sync.Mutex
	heard   []heard
	keys    []string
	refused int
}

// heard is one call to a probe.
type heard struct {
	stages.Call
	Method string
	Event  stages.Event
}

// serve registers the probe as the kind "probe".
func (p *probe) serve(u *installation, flags ...string) *probe {
	u.t.Helper()
	secret := rand.Text()
	handler := stages.Handler(p, stages.HandlerOptions{Secrets: []string{secret}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.silent.Load() {
			select {
			case <-r.Context().Done():
			case <-u.t.Context().Done():
			}
			panic(http.ErrAbortHandler)
		}
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, r)
		p.count(r.Header.Get("Usher-Key"), answer.Code)
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}))
	u.t.Cleanup(server.Close)
	p.url = server.URL
	u.MustCLI(append([]string{"module", "add", server.URL, "--module-secret", secret}, flags...)...)
	return p
}

func (p *probe) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "probe", Gives: []stages.Output{
		{Name: "value", Type: "text"}, {Name: "services", Type: "service", Keyed: true},
	}}, nil
}

func (p *probe) Read(_ context.Context, call stages.Call) (stages.Reading, error) {
	return answerWith(p, "read", call, p.onRead, stages.Reading{})
}

func (p *probe) Plan(_ context.Context, call stages.Call) (stages.Plan, error) {
	return answerWith(p, "plan", call, p.onPlan, stages.Plan{})
}

func (p *probe) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	return answerWith(p, "apply", call, p.onApply, echoValue(call))
}

func (p *probe) Destroy(_ context.Context, call stages.Call) (stages.Result, error) {
	return answerWith(p, "destroy", call, p.onDestroy, stages.Result{Status: stages.Done})
}

func (p *probe) Notify(_ context.Context, call stages.Call, event stages.Event) (stages.Reaction, error) {
	p.record(heard{call, "notify", event})
	return stages.Reaction{}, nil
}

func answerWith[T any](p *probe, method string, call stages.Call, hook func(stages.Call) T, usual T) (T, error) {
	p.record(heard{Call: call, Method: method})
	if hook == nil {
		return usual, nil
	}
	return hook(call), nil
}

func echoValue(call stages.Call) stages.Result {
	return stages.Result{Status: stages.Done, Outputs: object{"value": configValue(call)}}
}

func configValue(call stages.Call) string {
	var config struct{ Value string }
	_ = json.Unmarshal(call.Config, &config)
	return config.Value
}

func (p *probe) record(h heard) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heard = append(p.heard, h)
}

func (p *probe) count(key string, status int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.keys, key) {
		p.keys = append(p.keys, key)
	}
	if status == http.StatusUnauthorized {
		p.refused++
	}
}

// signatures returns how many keys have signed calls, and how many calls were refused.
func (p *probe) signatures() (keys, refused int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.keys), p.refused
}

// calls returns the calls of a method so far, for one stage or with "" for all.
func (p *probe) calls(method, stage string) []heard {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.heard), func(h heard) bool { return h.Method != method || stage != "" && h.Stage != stage })
}

// awaitEvent returns the first event of a type that a stage is told of.
func (p *probe) awaitEvent(t *testing.T, stage, eventType string) (event stages.Event) {
	t.Helper()
	teststack.Eventually(t, stage+" hears "+eventType, func() bool {
		return slices.ContainsFunc(p.calls("notify", stage), func(h heard) bool {
			event = h.Event
			return event.Type == eventType
		})
	})
	return event
}

// pushStages stores a template with these blocks, and a job file for each job.
func pushStages(u *installation, name, blocks string, jobs ...taskJob) {
	u.t.Helper()
	u.Push(name, stageFiles(blocks, jobs...))
}

// stageFiles puts the blocks on line 2 of usher.hcl.
func stageFiles(blocks string, jobs ...taskJob) map[string]string {
	files := map[string]string{"usher.hcl": "template \"test\" {}\n" + blocks + "\n"}
	for _, job := range jobs {
		files[job.Name+".nomad.hcl"] = job.HCL()
	}
	return files
}

// moduleProcess is a module that runs as a program of its own.
type moduleProcess struct{ url, secret string }

// startModule runs a program that prints "serving on URL", until the test ends.
func startModule(t *testing.T, env []string, program string, args ...string) moduleProcess {
	t.Helper()
	secret := rand.Text()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir, command.Env = t.TempDir(), slices.Concat(os.Environ(), env, []string{"USHER_MODULE_SECRET=" + secret})
	var complaints strings.Builder
	command.Stderr = &complaints
	stdout, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = command.Wait(); t.Failed() {
			t.Logf("%s wrote: %s", program, complaints.String()[max(0, complaints.Len()-2000):])
		}
	})
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	url, serving := strings.CutPrefix(strings.TrimSpace(line), "serving on ")
	if !serving {
		t.Fatalf("%s did not start: %q", program, line)
	}
	return moduleProcess{url, secret}
}

// openTask is what the tests read of /approvals.
type openTask struct {
	ID, Request, Stage, Action, Title, State string
	Awaiting                                 []string
	Inputs                                   object
	Votes                                    []struct{ By, Comment string }
}

func listTasks(u *installation, path string) []openTask {
	u.t.Helper()
	var page struct{ Items []openTask }
	u.Call(http.MethodGet, path, nil).OK().Into(&page)
	return page.Items
}

// awaitTask waits until the request has an open task for the action.
func awaitTask(u *installation, id, action string) (found openTask) {
	u.t.Helper()
	teststack.Eventually(u.t, "a task to "+action+" is open", func() bool {
		return slices.ContainsFunc(listTasks(u, "/approvals/"+id), func(task openTask) bool {
			found = task
			return task.Action == action && len(task.Awaiting) > 0
		})
	})
	return found
}

func awaitOutput(u *installation, id, name, want string) request {
	u.t.Helper()
	return u.AwaitThat(id, "have the output "+name+" = "+want, func(r request) bool { return r.Output(name) == want })
}

func wantMention(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
