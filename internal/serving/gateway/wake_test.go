package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

func (r replica) putToSleep(environment string, requests *oneRequest) {
	requests.set(func(r *queue.Request) { r.State = queue.Asleep })
	must(r.Kind().Notify(r.t.Context(), call(environment, "", ""), stages.Event{Type: stages.EventAsleep}))
}

// startAsleep returns a gateway with one HTTP route, which is asleep, and the call that wakes that.
func startAsleep(t *testing.T, fields string) (g replica, requests *oneRequest, url string, apply stages.Call) {
	requests = newRequest()
	g = start(t, teststack.Redis(t), Options{Requests: requests})
	app, _ := web(t, "a")
	apply = with(call("env", "http", "", app), fields)
	url = g.open(apply)["url"].(string)
	g.putToSleep("env", requests)
	return g, requests, url, apply
}

func (o *oneRequest) awaitWakes(t *testing.T, count int) {
	t.Helper()
	teststack.Eventually(t, fmt.Sprint(count, " wakes"), func() bool { return o.woken() == count })
}

// follow does as a waiting page, which asks again after each answer. One that news has hastened, such as
// Redis's echo of this replica's own write, may still show the request as it was within restTime.
func (r replica) follow(url, text string) {
	r.t.Helper()
	teststack.Eventually(r.t, "the page shows "+text, func() bool {
		return r.get(url+ownPath(r.only().name)+"wake").want(r.t, http.StatusOK).has(http.StatusOK, text)
	})
}

func TestAHundredCallsMakeOneWakeAndAreAllServed(t *testing.T) {
	t.Parallel()
	g, requests, url, apply := startAsleep(t, "{}")
	var calls sync.WaitGroup
	for i := range 100 {
		calls.Go(func() {
			if got := g.post(url, fmt.Sprint(i)); got != fmt.Sprint("200 a:", i) {
				t.Errorf("call %d got %q", i, got)
			}
		})
	}
	g.awaitHeld(100)
	requests.awaitWakes(t, 1)
	if again := g.open(apply)["url"]; again != url {
		t.Errorf("it woke at %s", again)
	}
	calls.Wait()
	if wakes := requests.woken(); wakes != 1 {
		t.Errorf("%d wakes", wakes)
	}
}

func TestAHeldCallHearsOfAChangeWithoutLookingAgain(t *testing.T) {
	t.Parallel()
	g, _, _, apply := startAsleep(t, "{}")
	before := g.only().watch()
	g.open(apply)
	if before.news.Err() == nil {
		t.Error("a call that was held would wait out its pause")
	}
}

func TestATCPRouteKeepsItsPortAndWakesForAConnection(t *testing.T) {
	t.Parallel()
	requests := newRequest()
	g := start(t, teststack.Redis(t), Options{Requests: requests, Ports: freePorts(t, 2)})
	port := g.open(call("env", "tcp", "primary", echo(t, "a")))["port"]
	g.putToSleep("env", requests)
	conn := connect(t, port)
	requests.awaitWakes(t, 1)
	if woken := g.apply(call("env", "tcp", "primary", echo(t, "b"))); woken.Outputs["port"] != port || woken.Notice != "" {
		t.Errorf("it woke with %+v", woken)
	}
	if got := say(conn, "hello"); got != "b:hello" {
		t.Errorf("got %q", got)
	}
}

func TestABrowserIsShownItsPlaceAndProgressUntilTheRouteIsAwake(t *testing.T) {
	t.Parallel()
	g, requests, url, apply := startAsleep(t, "{}")
	follow := ownPath(g.only().name) + "wake"
	requests.set(func(r *queue.Request) { r.Position, r.ETA = 7, new(3*time.Minute) })
	g.get(url+"/lab?a", navigation...).want(t, 503, `id="position">7<`, "About 3 minutes", follow)
	requests.set(func(r *queue.Request) {
		r.State, r.Stages = queue.Starting, map[string]queue.StageStatus{"home": {State: "done"}, "app": {State: "asleep"}}
	})
	g.follow(url, `<progress value="0.5"`)
	g.open(apply)
	g.get(url+follow).want(t, 204)
	g.get(url+"/lab?a", navigation...).want(t, 200, "a:")
}

func TestAWakeThatFailsIsToldAndNotRepeatedAtOnce(t *testing.T) {
	t.Parallel()
	g, requests, url, _ := startAsleep(t, "{}")
	held := make(chan result)
	go func() { held <- g.get(url) }()
	requests.awaitWakes(t, 1)
	requests.set(func(r *queue.Request) {
		r.State, r.Failure = queue.Asleep, failure.New(failure.InvalidJob, "the owner's business")
	})
	if got := (<-held).want(t, 503, "failed to wake"); got.Get("Retry-After") == "" {
		t.Error("it is not told when to try again")
	}
	r := g.only()
	pass := func(change func(w *waking)) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waking.ended = longAgo
		change(r.waking)
	}
	pass(func(w *waking) { w.retryAt = time.Now().Add(time.Hour) })
	g.get(url).want(t, 503, "failed to wake")
	if got := g.get(url, navigation...).want(t, 503, "could not be woken", `data-follow=""`); strings.Contains(got.text, "business") {
		t.Errorf("the page quotes the failure: %s", got.text)
	}
	if wakes := requests.woken(); wakes != 1 {
		t.Fatalf("%d wakes", wakes)
	}
	pass(func(w *waking) { w.retryAt = longAgo })
	g.get(url, navigation...).want(t, 503, "Waking up")
	requests.awaitWakes(t, 2)
}

func TestAFullListIsToldAndThePageKeepsTrying(t *testing.T) {
	t.Parallel()
	g, requests, url, _ := startAsleep(t, "{}")
	requests.set(func(*queue.Request) { requests.full = true })
	g.get(url).want(t, 503, "no place")
	g.get(url, navigation...).want(t, 503, "list is full")
	requests.set(func(*queue.Request) { requests.full = false })
	g.follow(url, "your place in line")
}

func TestWhatAnUntouchedPageSendsDoesNotWake(t *testing.T) {
	t.Parallel()
	g, requests, url, _ := startAsleep(t, `{"activity": {"count": "calls", "ignore": ["/api/*"]}}`)
	g.get(url+"/api/kernels").want(t, 503, "does not wake")
	g.get(url+"/terminal", "Upgrade", "websocket").want(t, 503, "does not wake")
	if wakes := requests.woken(); wakes != 0 {
		t.Errorf("%d wakes", wakes)
	}
	g.get(url+"/api/kernels", "Accept", "text/html,*/*").want(t, http.StatusServiceUnavailable, "Waking up")
	requests.awaitWakes(t, 1)
}
