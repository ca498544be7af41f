package gateway

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// misbehave gives each connection to a function, and closes it afterwards.
func misbehave(t *testing.T, handle func(net.Conn)) string {
	listener := listenRaw(t, "127.0.0.1")
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { handle(conn); _ = conn.Close() }()
		}
	}()
	return listener.Addr().String()
}

// portProxies behave as Docker's does while nothing listens behind it: they
// accept and close, before the call has come or after.
var portProxies = map[string]func(net.Conn){
	"at once": func(net.Conn) {},
	"later":   func(net.Conn) { time.Sleep(20 * time.Millisecond) },
}

func digest(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%x", sha256.Sum256(must(io.ReadAll(r.Body))))
}

func TestACallThatAPortProxyDropsGoesToAnotherInstanceWithItsBody(t *testing.T) {
	t.Parallel()
	// A proxy that a busy machine holds up must not pass for a service.
	g := start(t, teststack.Redis(t), Options{Ports: freePorts(t, 2)}, func(g *Gateway) { g.hangUp = teststack.Patience })
	good, _ := serve(t, digest)
	for name, proxy := range portProxies {
		for _, size := range []int{0, 10, 100 << 10, 12 << 20} {
			url := g.open(call(fmt.Sprint(name, size), "http", "", good, misbehave(t, proxy)))["url"]
			body := strings.Repeat("x", size)
			for range 2 {
				if got, want := g.post(url, body), fmt.Sprintf("200 %x", sha256.Sum256([]byte(body))); got != want {
					t.Errorf("closed %s, with %d bytes: got %q", name, size, got)
				}
			}
		}
		port := g.open(call(name, "tcp", "", echo(t, "a"), misbehave(t, proxy)))["port"]
		for range 2 {
			if got := say(connect(t, port), "hello"); got != "a:hello" {
				t.Errorf("closed %s, over TCP: got %q", name, got)
			}
		}
	}
}

func TestACallThatAServiceMayHaveActedOnIsNotSentAgain(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	for name, end := range map[string]func(net.Conn, *http.Request){
		"closes":                 func(_ net.Conn, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) },
		"resets":                 func(conn net.Conn, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body); abort(conn) },
		"leaves the body unread": func(net.Conn, *http.Request) {},
	} {
		var calls atomic.Int64
		service := func(conn net.Conn) {
			if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				calls.Add(1)
				end(conn, request)
			}
		}
		url := g.open(call(name, "http", "", misbehave(t, service), misbehave(t, service)))["url"]
		if got := g.post(url, strings.Repeat("x", 100<<10)); !strings.HasPrefix(got, "502") || calls.Load() != 1 {
			t.Errorf("a service that %s was called %d times, and the client got %q", name, calls.Load(), got)
		}
	}
}

// The kernel tells one direction of a reset and gives the other EPIPE, and either may be noted first.
func TestAResetDoesNotPassForACloseBeforeTheCall(t *testing.T) {
	listener := listenRaw(t, "127.0.0.1")
	c := &connection{Conn: patient(t, must(net.Dial("tcp", listener.Addr().String())))}
	abort(must(listener.Accept()))
	_, readErr := c.Conn.Read(make([]byte, 1))
	writeErr := c.write([]byte("a"))
	_ = c.noteReset(readErr)
	if sign := c.resetSoFar(); sign != syscall.ECONNRESET {
		t.Errorf("after %q and %q the sign is %q", readErr, writeErr, sign)
	}
}

func TestAGetThatIsLeftUnansweredIsSentOnceMore(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	dropped := func(s *scene) { _, s.accepted = s.service().Close(), nil }
	again := upAs("", ask("GET /"))
	g.sceneThrough(t, nil).play(get, dropped, again, ok, get, dropped, again, ok, get, dropped, again, dropped, refused(502, "not answering"))
}

func TestAConnectionThatTheServiceClosedWhileIdleIsNotUsed(t *testing.T) {
	t.Parallel()
	s := start(t, teststack.Redis(t), Options{}).sceneThrough(t, nil)
	s.play(get, ok)
	s.write(s.service(), answer("408 Request Timeout"))()
	_, s.accepted = s.service().Close(), nil
	s.play(up(ask("POST /", "Content-Length: 1")+"a"), ok)
}

func TestAnInstanceThatLeavesFinishesItsCallsAndGetsNoMore(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	for name, inFlight := range map[string]bool{"in a call": true, "between calls": false} {
		t.Run(name, func(t *testing.T) {
			s, next := g.sceneThrough(t, nil), listenRaw(t, "127.0.0.1")
			leave := func(*scene) { g.open(call(t.Name(), "http", "", next.Addr().String())) }
			if inFlight {
				s.play(get, leave, ok)
			} else {
				s.play(get, ok, leave)
			}
			s.expectEnd(s.service(), "old instance", nil)
			s.listener, s.accepted = next, nil
			s.play(goesOn)
		})
	}
}

func (r replica) only() *route {
	for _, route := range r.table() {
		return route
	}
	return nil
}

func (r replica) awaitHeld(count int64) {
	r.t.Helper()
	teststack.Eventually(r.t, fmt.Sprint(count, " calls are held"), func() bool { return r.only().held.Load() == count })
}

func TestACallIsHeldUntilAnInstanceServesOrItsClientLeaves(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	s, post := g.sceneThrough(t, nil), ask("POST /stays", "Content-Length: 1")+"a"
	g.open(call(t.Name(), "http", ""))
	s.write(s.client, post)()
	impatient := patient(t, must(net.Dial("tcp", g.listener.Addr().String())))
	s.write(impatient, ask("POST /leaves"))()
	g.awaitHeld(2)
	_ = impatient.Close()
	g.awaitHeld(1)
	g.open(call(t.Name(), "http", "", s.listener.Addr().String()))
	s.play(upAs("", post), ok, goesOn)
}

func TestHeldCallsAreBoundedAndEndWithTheirRoute(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	s := g.sceneThrough(t, nil)
	url := g.open(call(t.Name(), "http", ""))["url"]
	g.only().held.Add(mostHeld - 1)
	s.write(s.client, ask("GET /"))()
	g.awaitHeld(mostHeld)
	if got := g.post(url, ""); !strings.HasPrefix(got, "502") {
		t.Errorf("one call too many got %q", got)
	}
	g.destroy(t.Name())
	s.play(refused(404, "released"))
}

func TestACallInFlightIsActivityAndAnIdleConnectionIsNot(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http", "tcp"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			g, reported := startCounting(t, teststack.Redis(t), Options{Ports: freePorts(t, 1)})
			s := g.sceneThrough(t, nil)
			if protocol == "tcp" {
				s.client, s.forwarding = connect(t, g.open(call(t.Name(), "tcp", "", s.listener.Addr().String()))["port"]), ""
			}
			s.play(get)
			for range 5 {
				if !reported() {
					t.Fatal("a silent call is not activity")
				}
			}
			s.play(ok)
			teststack.Eventually(t, "an idle connection is not activity", func() bool { return !reported() })
			s.play(get, clientEnds)
			teststack.Eventually(t, "a call whose client has left is not activity", func() bool { return !reported() })
		})
	}
}

func TestAnIPv6InstanceIsReached(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{Ports: freePorts(t, 1)})
	s := g.sceneThrough(t, nil)
	s.listener = listenRaw(t, "::1")
	g.open(call(t.Name(), "http", "", s.listener.Addr().String()))
	s.play(goesOn)
	port := g.open(call("tcp", "tcp", "", s.listener.Addr().String()))["port"]
	(&scene{t: t, listener: s.listener, client: connect(t, port)}).play(down("hello"), goesOn)
}
