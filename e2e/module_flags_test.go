package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/usherq/usher/stages"
)

func TestStagesFlagDataAndShareARound(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := new(probe).serve(u)
	pushStages(u, "chain", `
		stage "probe" "source" {}
		stage "probe" "aside" {}
		stage "job" "worker" {
			file  = "worker.nomad.hcl"
			after = [stage.source]
		}
		output "url" { value = "http://${stage.worker.services.http.address}" }`, taskJob{Name: "worker"})
	r := u.Await(u.Submit("chain", nil).ID, "claimed")
	call := module.calls("apply", "source")[0]
	source, aside := u.As(call.Token), u.As(module.calls("apply", "aside")[0].Token)
	worker := u.As(fetch(t, r.Output("url")+"/env/USHER_TOKEN"))
	fetch(t, call.Usher+"/healthz")
	fetch(t, fetch(t, r.Output("url")+"/env/USHER_ADDR")+"/healthz")

	t.Run("a task tells its parent module", func(t *testing.T) {
		worker.In(t).MustCLI("stage", "flag", "parents", "--metadata", `{"rows":3}`)
		event := module.awaitEvent(t, "source", stages.EventFlag)
		if event.From != "worker" || event.Relation != "child" || string(event.Metadata) != `{"rows":3}` {
			t.Errorf("the module heard %+v", event)
		}
		if heard := module.calls("notify", "aside"); len(heard) > 0 {
			t.Errorf("an unrelated stage heard %+v", heard)
		}
	})

	t.Run("a task pulls what a module flags, with retries", func(t *testing.T) {
		data := strings.Repeat("weights ", 1<<18)
		var tries atomic.Int32
		files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			switch tries.Add(1) {
			case 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 2:
				fmt.Fprint(w, data[:100])
			default:
				fmt.Fprint(w, data)
			}
		}))
		defer files.Close()
		flag := object{"to": "children", "metadata": object{"url": files.URL, "sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(data)))}}
		source.In(t).Call(http.MethodPost, "/environment/flags", flag).OK()
		path := filepath.Join(t.TempDir(), "model")
		worker.In(t).MustCLI("stage", "pull", path)
		if got, err := os.ReadFile(path); err != nil || string(got) != data {
			t.Errorf("pulled %d of %d bytes: %v", len(got), len(data), err)
		}
		inline := source.In(t).Call(http.MethodPost, "/environment/flags", object{"to": "children", "metadata": object{"data": data[:5000]}})
		wantMention(t, inline.Want(http.StatusUnprocessableEntity).Body, "say where the data is")
	})

	t.Run("one of many advances the round, and older flags are dropped", func(t *testing.T) {
		following := worker.In(t).Stream("/environment/events")
		var winners atomic.Int32
		var racers sync.WaitGroup
		for range 8 {
			racers.Go(func() {
				answer, _ := send(t.Context(), http.MethodPost, u.URL()+"/environment/round", object{"from": 0}, worker.authorize(nil)...)
				if answer.Status == http.StatusOK {
					winners.Add(1)
				}
			})
		}
		racers.Wait()
		if round := aside.In(t).MustCLI("stage", "round"); winners.Load() != 1 || round != "1\n" {
			t.Errorf("%d advanced it, to %s", winners.Load(), round)
		}
		if late := worker.In(t).CLI("stage", "round", "--advance-from", "0"); late.Code != 3 {
			t.Errorf("a late advance gave %+v", late)
		}
		following.Await("the new round", func(e event) bool { return e.Name == "round" && e.Data["round"] == 1.0 })

		source.In(t).Call(http.MethodPost, "/environment/flags", object{"to": "children", "round": 0}).Want(http.StatusConflict)
		aside.In(t).MustCLI("stage", "flag", "children")
		source.In(t).MustCLI("stage", "flag", "children", "--round", "1", "--metadata", `{"n":1}`)
		const want = `{"type":"flag","stage":"source","round":1,"metadata":{"n":1}}` + "\n"
		if got := worker.In(t).MustCLI("stage", "follow", "--once"); got != want {
			t.Errorf("a new follower first heard %s", got)
		}
	})

	t.Run("a token is for one stage of a live environment", func(t *testing.T) {
		borrowed := strings.Replace(call.Token, ".source.", ".worker.", 1)
		for _, token := range []string{"", borrowed} {
			u.As(token).In(t).Call(http.MethodGet, "/environment", nil).Want(http.StatusUnauthorized)
		}
		following := worker.In(t).Stream("/environment/events")
		u.In(t).Release(r.ID)
		following.AwaitEnd()
		worker.In(t).Call(http.MethodPost, "/environment/flags", object{"to": "parents"}).Want(http.StatusUnauthorized)
	})
}
