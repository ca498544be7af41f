package client_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/usherq/usher/client"
	"github.com/usherq/usher/internal/client/inside"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

var lab = client.Submission{Template: "lab"}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, item)
	}
	return all
}

func TestItImportsNoneOfTheServer(t *testing.T) {
	t.Parallel()
	listed, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	if err != nil || !strings.Contains(string(listed), "usher/internal/client") {
		t.Fatalf("go list gave %s, %v", listed, err)
	}
	for _, path := range strings.Fields(string(listed)) {
		short := strings.TrimPrefix(strings.TrimPrefix(path, "github.com/"), "usherq/usher/")
		if !strings.HasPrefix(short, "coder/websocket") && !slices.Contains([]string{
			"client", "failure", "internal/client", "internal/client/inside", "internal/base/exact", "internal/base/wait", "cenkalti/backoff/v5",
		}, short) {
			t.Errorf("every program that uses the client would be built with %s", path)
		}
	}
}

func TestItsFieldsAreTheServers(t *testing.T) {
	names := func(value any) (names []string) {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				names = append(names, name)
			}
		}
		return names
	}
	for _, pair := range [][2]any{
		{client.Request{}, wire.Request{}}, {client.Submission{}, wire.Submission{}}, {client.Change{}, wire.Change{}},
		{client.Event{}, queue.Event{}}, {client.ChangeReport{}, queue.ChangeReport{}}, {client.Members{}, queue.Members{}},
		{client.File{}, wire.File{}}, {client.LogLine{}, workload.Line{}},
		{workload.Line{}, client.LogLine{}}, // usher logs --json prints these, and must lose no field
	} {
		for _, name := range names(pair[0]) {
			if !slices.Contains(names(pair[1]), name) {
				t.Errorf("%T has %q, and %T has not", pair[0], name, pair[1])
			}
		}
	}
}

func TestASubmissionWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	ctx, usher := begin(t)
	dead := teststack.Ports(t).Addr(0)
	var lost atomic.Int32
	dying := listen(t, func(_ http.ResponseWriter, r *http.Request) { lost.Add(1); loseReply(usher, r) })
	c := client.New(client.Options{Addr: dead + ", " + dying.URL + "," + listen(t, usher.ServeHTTP).URL})

	r := must(c.Submit(ctx, client.Submission{Template: "lab", Inputs: map[string]any{"password": "sesame"}, TTL: 90 * time.Second, MaxWait: time.Hour}))
	if all := collect(t, c.List(ctx, client.Filter{})); len(all) != 1 || all[0].ID != r.ID || lost.Load() != 1 {
		t.Errorf("after %d lost replies there are %d requests", lost.Load(), len(all))
	}
	var whole wire.Request
	if err := c.Do(ctx, http.MethodGet, "/job/"+r.ID+"?wait=0s", nil, &whole); err != nil || whole.TTL != "1m30s" || whole.MaxWait != "1h0m0s" {
		t.Errorf("got %+v, %v", whole, err)
	}
	if masked, shown := r.Inputs["password"], must(c.Reveal(ctx, r.ID)).Inputs["password"]; masked == "sesame" || shown != "sesame" {
		t.Errorf("the password reads %q, and revealed %q", masked, shown)
	}
}

func TestWhatIsNotSafeToRepeatIsSentOnce(t *testing.T) {
	ctx, usher := begin(t)
	var sent atomic.Int32
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch && sent.Add(1) <= 2 {
			loseReply(usher, r)
		}
		usher.ServeHTTP(w, r)
	})
	r := must(c.Submit(ctx, lab))
	_, changed := c.Change(ctx, r.ID, client.Change{Inputs: map[string]any{"size": 2}})
	raw := c.Do(ctx, http.MethodPatch, "/job/"+r.ID, client.Change{Template: "lab"}, nil)
	if !errors.Is(changed, client.ErrUnavailable) || !errors.Is(raw, client.ErrUnavailable) || sent.Load() != 2 {
		t.Errorf("got %v and %v after %d calls", changed, raw, sent.Load())
	}
}

func TestACommandThatHasBegunIsNotRunAgain(t *testing.T) {
	for _, ending := range []string{"", `{"error": {"status": 503, "detail": "this replica of Usher is shutting down"}}`} {
		var calls atomic.Int32
		c := connect(t, func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) == 1 {
				refuse(w)
				return
			}
			conn := must(websocket.Accept(w, r, nil))
			if ending != "" {
				_ = conn.Write(r.Context(), websocket.MessageBinary, append([]byte{inside.End}, ending...))
			}
			_ = conn.CloseNow()
		})
		err := c.Task("id", "", "").Exec(t.Context(), client.Command{Args: []string{"true"}})
		if !errors.Is(err, client.ErrUnavailable) || calls.Load() != 2 {
			t.Errorf("got %v after %d calls, of which the first was refused", err, calls.Load())
		}
	}
}

func TestARepeatedReleaseSparesALaterRequestOfThatName(t *testing.T) {
	ctx, usher := begin(t)
	named, other := client.Submission{Template: "lab", Name: "mine"}, connect(t, usher.ServeHTTP)
	var releases atomic.Int32
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete && releases.Add(1) == 1 {
			defer func() { must(other.Submit(ctx, named)) }()
			loseReply(usher, r)
		}
		usher.ServeHTTP(w, r)
	})
	first := must(c.Submit(ctx, named))
	if released, later := must(c.Release(ctx, "mine")), must(c.Get(ctx, "mine")); released.ID != first.ID || released.State != client.Released || later.State != client.Waiting {
		t.Errorf("released %+v, and left %+v", released, later)
	}
}

func TestAClaimThatIsGivenUpLeavesNothing(t *testing.T) {
	for key, want := range map[string]client.State{"": client.Released, "mine": client.Waiting} {
		for _, during := range []string{http.MethodPost, http.MethodGet} {
			t.Run(during+key, func(t *testing.T) {
				ctx, usher := begin(t)
				claiming, giveUp := context.WithCancel(ctx)
				defer giveUp()
				c := connect(t, func(w http.ResponseWriter, r *http.Request) {
					if r.Method == during {
						giveUp()
					}
					usher.ServeHTTP(w, r)
				})
				_, err := c.Claim(claiming, client.Submission{Template: "lab", IdempotencyKey: key})
				if all := collect(t, c.List(ctx, client.Filter{State: want})); !errors.Is(err, context.Canceled) || len(all) != 1 {
					t.Errorf("got %v, and %d requests are %s", err, len(all), want)
				}
			})
		}
	}
}

func TestEventsComeOnceAcrossBrokenConnections(t *testing.T) {
	ctx, usher := begin(t)
	server := teststack.Proxy(t, listen(t, usher.ServeHTTP).Listener.Addr().String()) // The server's own cut spares streams.
	follower, c := client.New(client.Options{Addr: "http://" + server.Addr}), connect(t, usher.ServeHTTP)
	labels := map[string]string{"run": "a=1"}
	var made, heard []string
	submit := func() {
		must(c.Submit(ctx, lab))
		made = append(made, must(c.Submit(ctx, client.Submission{Template: "lab", Labels: labels})).ID)
	}
	submit()
	for event, err := range follower.Events(ctx, client.EventFilter{Labels: labels, Types: []string{"waiting"}, After: "0"}) {
		if err != nil {
			t.Fatal(err)
		}
		if heard = append(heard, event.Request); len(heard) == 3 {
			break
		}
		server.Drop()
		submit()
	}
	if !slices.Equal(heard, made) {
		t.Errorf("heard of %v, want %v", heard, made)
	}
}

func TestAListReadsOnlyThePagesThatAreUsed(t *testing.T) {
	ctx, usher := begin(t)
	var pages atomic.Int32
	c := connect(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			pages.Add(1)
			r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=200", "limit=2", 1)
		}
		usher.ServeHTTP(w, r)
	})
	for range 5 {
		must(c.Submit(ctx, lab))
	}
	list := c.List(ctx, client.Filter{Template: "lab"})
	for range list {
		break
	}
	if pages.Load() != 1 {
		t.Errorf("the first request took %d pages", pages.Load())
	}
	if first, again := collect(t, list), collect(t, list); len(first) != 5 || len(again) != 5 || first[0].ID == first[2].ID {
		t.Errorf("listed %d, and then %d", len(first), len(again))
	}
}

func TestErrorsCanBeToldApart(t *testing.T) {
	ctx, usher := begin(t)
	c := connect(t, usher.ServeHTTP)
	errOf := func(_ *client.Request, err error) error { return err }
	named := client.Submission{Template: "lab", Name: "mine"}
	must(c.Submit(ctx, named))
	ended := must(c.Release(ctx, must(c.Submit(ctx, lab)).ID))
	answering := func(status int) *client.Client {
		return client.New(client.Options{Patience: time.Millisecond, Addr: listen(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(status)
		}).URL})
	}
	limited := errOf(answering(http.StatusTooManyRequests).Submit(ctx, lab))
	if refusal, ok := errors.AsType[*client.Error](limited); !ok || refusal.RetryAfter != 7*time.Second {
		t.Errorf("got %#v", limited)
	}
	cases := map[error][]error{
		client.ErrInvalid:  {errOf(c.Submit(ctx, client.Submission{Template: "none"})), errOf(c.Release(ctx, "")), errOf(c.Change(ctx, "mine", client.Change{}))},
		client.ErrNotFound: {errOf(c.Wait(ctx, "none"))},
		client.ErrConflict: {errOf(c.Submit(ctx, named)), errOf(c.Sleep(ctx, "mine"))},
		client.ErrEnded:    {errOf(c.Wait(ctx, ended.ID))},
		client.ErrDenied:   {errOf(answering(http.StatusUnauthorized).Get(ctx, "mine"))},
		client.ErrLimit:    {limited},
		client.ErrUnavailable: {
			errOf(answering(http.StatusServiceUnavailable).Get(ctx, "mine")),
			// Nothing listens there. Were that waited out, the context would end first.
			errOf(client.New(client.Options{Addr: teststack.Ports(t).Addr(0), Patience: time.Hour}).Claim(ctx, lab)),
		},
	}
	for want, errs := range cases {
		for _, err := range errs {
			for kind := range cases {
				if errors.Is(err, kind) != errors.Is(want, kind) || strings.Contains(fmt.Sprint(err), "--") {
					t.Errorf("got %v, want only %v, and no flag of the command line", err, want)
				}
			}
		}
	}
}

func TestADownloadCarriesOnOnlyWithTheSameFile(t *testing.T) {
	for second, want := range map[string]error{"0123456789": nil, "abcdefghij": client.ErrConflict} {
		var calls atomic.Int32
		c := connect(t, func(w http.ResponseWriter, _ *http.Request) {
			if w.Header().Set("Content-Length", "10"); calls.Add(1) == 1 {
				fmt.Fprint(w, "0123")
			} else {
				fmt.Fprint(w, second)
			}
		})
		var got strings.Builder
		if err := c.Download(t.Context(), "id", "stage", "file", &got); !errors.Is(err, want) || err == nil && got.String() != second {
			t.Errorf("got %q and %v, want %v", &got, err, want)
		}
	}
}

func TestAChangeEditsLabels(t *testing.T) {
	ctx, usher := begin(t)
	c := connect(t, usher.ServeHTTP)
	r := must(c.Submit(ctx, client.Submission{Template: "lab", Labels: map[string]string{"old": "1", "kept": "2"}}))
	r = must(c.Change(ctx, r.ID, client.Change{Labels: map[string]*string{"old": nil, "added": new("3")}}))
	if want := map[string]string{"kept": "2", "added": "3"}; !reflect.DeepEqual(r.Labels, want) {
		t.Errorf("got %v, want %v", r.Labels, want)
	}
}
