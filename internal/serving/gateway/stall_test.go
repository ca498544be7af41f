package gateway

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// shortStall outlasts any pause that a busy machine forces on a client that is still there.
const shortStall = 3 * time.Second

// together runs subtests that mostly wait, which t.Parallel would take only a few at a time.
type together struct {
	sync.WaitGroup
	t *testing.T
}

func (all *together) run(name string, test func(*testing.T)) {
	all.Go(func() { all.t.Run(name, test) })
}

func bothAreReset(s *scene) {
	s.expectEnd(s.client, "client", syscall.ECONNRESET)
	s.expectEnd(s.service(), "service", syscall.ECONNRESET)
}

// floodsUntilCut has the service write to a client that reads no more.
func floodsUntilCut(s *scene) {
	var err error
	for piece := make([]byte, 64<<10); err == nil; {
		_, err = s.service().Write(piece)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Error("the call was not ended")
	}
}

func takes(s *scene, from net.Conn, bytes int) {
	if _, err := io.CopyN(io.Discard, from, int64(bytes)); err != nil {
		s.t.Fatal(err)
	}
}

func TestAClientThatStallsInMidCallIsCutOff(t *testing.T) {
	t.Parallel()
	serverTLS, clientTLS := certificate(t)
	plain := start(t, teststack.Redis(t), Options{Stall: shortStall})
	secure := start(t, teststack.Redis(t), Options{Stall: shortStall, TLS: serverTLS})
	scenes := together{t: t}
	defer scenes.Wait()
	for name, moves := range map[string][]move{
		"a body that never comes":        {up(ask("POST /", "Content-Length: 9")), bothAreReset},
		"a body that stops":              {up(ask("POST /", inChunks)), up("1\na\n"), bothAreReset},
		"a body that outlasts its reply": {up(ask("POST /", "Content-Length: 9")), ok, bothAreReset},
		"a reply that is never read":     {get, down(answer("200 OK")), floodsUntilCut},
		"a websocket that is never read": {up(ask("GET /", "Upgrade: websocket")), down(answer("101 Switching Protocols")), floodsUntilCut},
	} {
		for g, config := range map[*replica]*tls.Config{&plain: nil, &secure: clientTLS} {
			scenes.run(name, func(t *testing.T) { g.sceneThrough(t, config).play(moves...) })
		}
	}
}

func TestOnlyAStalledClientIsCutOff(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{Stall: shortStall, Ports: freePorts(t, 1)})
	scenes := together{t: t}
	defer scenes.Wait()
	pause := func(*scene) { time.Sleep(2 * shortStall) }
	large := make([]byte, 16<<20) // The buffers on the way take less.
	// late has one side write, and the other begin to read only after a pause.
	late := func(from, to func(*scene) net.Conn) move {
		return func(s *scene) {
			go func(conn net.Conn) { _, _ = conn.Write(large) }(from(s))
			pause(s)
			takes(s, to(s), len(large))
		}
	}
	client, service := func(s *scene) net.Conn { return s.client }, (*scene).service
	trickle := func(piece move) move {
		return func(s *scene) {
			for range 60 {
				time.Sleep(shortStall / 30)
				piece(s)
			}
		}
	}
	for name, moves := range map[string][]move{
		"a slow service":          {up(ask("POST /", "Content-Length: 1")), up("a"), pause, ok, goesOn},
		"a service slow to read":  {up(ask("POST /", "Content-Length: 16777216")), late(client, service), ok, goesOn},
		"a pause between calls":   {get, ok, pause, goesOn},
		"an idle event stream":    {get, down(answer("200 OK", inChunks)), pause, down("1\na\n")},
		"an idle websocket":       {up(ask("GET /", "Upgrade: websocket")), down(answer("101 Switching Protocols")), up("a"), pause, up("b"), down("c")},
		"a slow upload":           {up(ask("POST /", "Content-Length: 60")), trickle(up("a")), ok, goesOn},
		"a reply while none goes": {up(ask("POST /", inChunks)), down(answer("200 OK", inChunks)), trickle(down("1\na\n")), up("0\n\n")},
		"a slow reader": {get, down(answer("200 OK")), func(s *scene) {
			go func() { _, _ = s.service().Write(large) }()
			const piece = 32 << 10
			trickle(func(s *scene) { takes(s, s.client, piece) })(s)
			takes(s, s.client, len(large)-60*piece)
		}},
	} {
		scenes.run(name, func(t *testing.T) { g.sceneThrough(t, nil).play(moves...) })
	}
	scenes.run("a TCP route", func(t *testing.T) {
		listener := listenRaw(t, "127.0.0.1")
		port := g.open(call(t.Name(), "tcp", "", listener.Addr().String()))["port"]
		s := &scene{t: t, listener: listener, client: connect(t, port)}
		s.play(up("a"), late(service, client), up("b"))
	})
}

func TestAHeadOfCountlessTinyHeadersIsTooLong(t *testing.T) {
	t.Parallel()
	s := start(t, teststack.Redis(t), Options{}).sceneThrough(t, nil)
	defer s.write(s.client, ask("GET /", strings.Repeat("a:\n", 100_000)+"a:"))()
	s.play(refused(431, "1 MB"))
}

func TestACallOutlivesThePrimaryThatWasDemotedWhileItWasProbed(t *testing.T) {
	t.Parallel()
	client := teststack.Redis(t)
	// The probe lasts until the promotion cuts it off.
	g, other := start(t, client, Options{}, func(g *Gateway) { g.hangUp = teststack.Patience }), start(t, client, Options{})
	s := g.sceneThrough(t, nil)
	// The promotions below are made in memory, and news of the stored route would undo them.
	// The first of these routes may come with the first load; the second comes after all earlier news.
	for i, name := range []string{"first", "second"} {
		other.open(call(name, "http", "", s.listener.Addr().String()))
		teststack.Eventually(t, "the gateway has caught up", func() bool { return len(g.table()) == i+2 })
	}
	r := must(g.findHost(t.Context(), s.host))
	old := listenRaw(t, "127.0.0.1")
	promote := func(target string) { r.update(record{Targets: []string{target}, Primary: target}) }
	promote(old.Addr().String())
	r.setDoubted(old.Addr().String(), true)

	s.write(s.client, ask("GET /"))()
	defer must(old.Accept()).Close()
	teststack.Eventually(t, "the probe has begun", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.connections) > 0
	})
	promote(s.listener.Addr().String())
	s.expect(s.service(), "service", ask("GET /"))
	time.Sleep(lingerTime + lingerTime/2)
	s.play(ok)
}

// The goroutine that passes the reset on races with the one that ends the call.
func TestAnUploadThatIsCutOffAfterItsReplyNeverLooksWhole(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	s := g.sceneThrough(t, nil)
	for range 500 {
		s.play(up(ask("POST /", "Content-Length: 9")), ok, clientResets)
		s.client, s.accepted = patient(t, must(net.Dial("tcp", g.listener.Addr().String()))), nil
	}
}
