//go:build programs

package e2e

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestGuideToAClassKeepsAStudentsFileThroughSleepAndIntoNextWeek(t *testing.T) {
	t.Parallel()
	g := startGuide(t, "docs/guides/class.md")
	g.sh.Run(g.Take("template push"))
	invitation := pick(t, g.sh.Run(g.Take("--class")), `invite revoke (\S+)`)
	ana, bo := g.student("Ana López"), g.student("Bo Li")

	hers := ana.Await(ana.Submit("lab", nil).ID, "claimed")
	lab := openLab(ana, hers.ID)
	const notes = "/api/contents/notes.txt"
	lab.Call(http.MethodPut, notes, object{"type": "file", "format": "text", "content": "mitochondria"}).OK()
	lab.As(bo).Call(http.MethodGet, notes, nil).Want(http.StatusForbidden) // though he has JupyterLab's token
	call(t, http.MethodGet, "http://"+pick(t, hers.String(), `"(127\.0\.0\.1:\d+)"`)+notes, nil).Want(http.StatusForbidden)

	his := bo.AwaitThat(bo.Submit("lab", nil).ID, "wait for room", waitsForRoom)
	wantMention(t, singleSpaced(g.sh.Run(g.Take("invite roster"), "ID", invitation)), hers.ID+" claimed", his.ID+" waiting", "in use")

	g.sh.Run(g.Take("homework.txt"), "LAB", hers.ID)
	wantMention(t, lab.Call(http.MethodGet, "/files/homework.txt", nil).OK().Body, "parts of a cell")
	wantMention(t, g.sh.Read("ana/notes.txt"), "mitochondria")
	// This comes after the copy, since a kernel writes its history into her folder, and tar fails on a file that changes.
	wantMention(t, lab.Execute(`print(open("notes.txt").read().upper())`), "MITOCHONDRIA")

	// Only her lab is to fall asleep by itself, so that his is sure to be in her way.
	g.sh.Edit("examples/class/lab/usher.hcl", `"30m"`, `"3s"`)
	g.sh.Run(g.Take("usher rollout"), "--yes", "--yes --owner "+hers.Owner)
	teststack.Eventually(t, "her lab sleeps under the polls of an untouched tab", func() bool {
		for _, path := range []string{"/api/kernels", "/api/sessions", "/api/contents?content=1"} {
			lab.Call(http.MethodGet, path, nil)
		}
		lab.Call(http.MethodPut, "/lab/api/workspaces/default", object{"data": object{}, "metadata": object{"id": "default"}})
		return ana.Get(hers.ID).State == "asleep"
	})
	g.sh.Edit("examples/class/lab/usher.hcl", `"3s"`, `"30m"`)
	g.sh.Run("usher rollout undo lab && usher template push examples/class/lab")
	bo.Await(his.ID, "claimed")
	openLab(bo, his.ID).Call(http.MethodGet, notes, nil).Want(http.StatusNotFound)
	lab.As(bo).Call(http.MethodGet, "/files/notes.txt", nil).Want(http.StatusForbidden)
	if r := ana.Get(hers.ID); r.State != "asleep" {
		t.Fatalf("a poll or another student has woken her lab: %s", r)
	}

	answered := make(chan response, 1)
	go func() {
		answer, err := send(t.Context(), http.MethodGet, lab.gateway+"/files/notes.txt", nil, lab.headers()...)
		if err != nil {
			answer.Body = err.Error()
		}
		answered <- answer
	}()
	ana.AwaitThat(hers.ID, "wait for his room", waitsForRoom)
	g.sh.Run("usher sleep " + his.ID)
	if answer := <-answered; answer.Body != "mitochondria" {
		t.Fatalf("the call that woke her lab got %d: %s", answer.Status, answer.Body)
	}

	g.sh.Run(g.Take("invite revoke"), "ID", invitation)
	g.u.Await(hers.ID, "released")
	ana = g.student("Ana López")
	next := ana.Await(ana.Submit("lab", nil).ID, "claimed")
	wantMention(t, openLab(ana, next.ID).Call(http.MethodGet, "/files/notes.txt", nil).OK().Body, "mitochondria")
}

func waitsForRoom(r request) bool {
	return r.State == "waiting" && strings.Contains(r.Reason, "needs 1024 MB")
}

// student opens that student's link in links.csv.
func (g guide) student(name string) *installation {
	var guest struct{ Token string }
	call(g.t, http.MethodGet, pick(g.t, g.sh.Read("links.csv"), name+`.*(http\S+)`), nil, "Accept", "application/json").OK().Into(&guest)
	return g.u.As(guest.Token)
}

// jupyter is a client of a JupyterLab behind a private route.
type jupyter struct {
	caller               *installation
	gateway, host, token string
}

func openLab(owner *installation, id string) jupyter {
	address, err := url.Parse(owner.Revealed(id, "url"))
	if err != nil {
		owner.t.Fatal(err)
	}
	return jupyter{owner, "http://127.0.0.1:" + address.Port(), address.Host, address.Query().Get("token")}
}

func (j jupyter) As(caller *installation) jupyter {
	j.caller = caller
	return j
}

func (j jupyter) headers() []string {
	return []string{"Host", j.host, "Authorization", "token " + j.token, "Usher-Authorization", "Bearer " + j.caller.token}
}

func (j jupyter) Call(method, path string, body any) response {
	j.caller.t.Helper()
	return call(j.caller.t, method, j.gateway+path, body, j.headers()...)
}

// Execute runs code in a new kernel and returns the first thing that it prints. The
// kernel's websocket stays open and is read, as a tab's is.
func (j jupyter) Execute(code string) string {
	t := j.caller.t
	var kernel struct{ ID string }
	j.Call(http.MethodPost, "/api/kernels", object{"path": ""}).OK().Into(&kernel)
	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	header := http.Header{}
	for pair := range slices.Chunk(j.headers(), 2) {
		header.Set(pair[0], pair[1])
	}
	socket, _, err := websocket.Dial(ctx, j.gateway+"/api/kernels/"+kernel.ID+"/channels?session_id=tab", &websocket.DialOptions{Host: j.host, HTTPHeader: header})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.CloseNow() })
	err = wsjson.Write(ctx, socket, object{
		"channel": "shell", "parent_header": object{}, "metadata": object{}, "content": object{"code": code, "silent": false},
		"header": object{"msg_id": "cell", "msg_type": "execute_request", "session": "tab", "username": "", "version": "5.3"},
	})
	for err == nil {
		var message struct {
			Content struct {
				Text      string
				Traceback []string
			}
		}
		err = wsjson.Read(ctx, socket, &message)
		if printed := message.Content.Text + strings.Join(message.Content.Traceback, "\n"); printed != "" {
			go func() {
				for err := error(nil); err == nil; {
					_, _, err = socket.Read(t.Context())
				}
			}()
			return printed
		}
	}
	t.Fatal(err)
	return ""
}
