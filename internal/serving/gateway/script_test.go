package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// scene is a client and a service, each on a raw socket, that act out a script.
// A move ends only when the other side has seen all of it, so whatever is held
// back on the way stops the script.
type scene struct {
	t        *testing.T
	client   net.Conn
	listener *net.TCPListener
	accepted net.Conn
	// host stands for HOST in a script, and forwarding for ¶.
	host, forwarding string
}

type move func(*scene)

// listenRaw returns a service's socket, which the test answers by hand.
func listenRaw(t *testing.T, host string) *net.TCPListener {
	t.Helper()
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(host)}))
	_ = listener.SetDeadline(time.Now().Add(teststack.Patience))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func patient(t *testing.T, conn net.Conn) net.Conn {
	_ = conn.SetDeadline(time.Now().Add(teststack.Patience))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// sceneThrough opens an HTTP route to a new service, and connects a client.
func (r replica) sceneThrough(t *testing.T, config *tls.Config) *scene {
	t.Helper()
	s := &scene{t: t, listener: listenRaw(t, "127.0.0.1")}
	s.host = r.open(call(t.Name(), "http", "", s.listener.Addr().String()))["address"].(string)
	s.client = patient(t, must(net.Dial("tcp", r.listener.Addr().String())))
	scheme := "http"
	if config != nil {
		s.client, scheme = tls.Client(s.client, config), "https"
	}
	s.forwarding = "X-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: " + s.host + "\r\nX-Forwarded-Proto: " + scheme + "\r\n"
	return s
}

func (s *scene) play(moves ...move) {
	s.t.Helper()
	for _, m := range moves {
		m(s)
	}
}

func (s *scene) service() net.Conn {
	if s.accepted == nil {
		conn, err := s.listener.Accept()
		if err != nil {
			s.t.Fatalf("nothing reached the service: %v", err)
		}
		s.accepted = patient(s.t, conn)
	}
	return s.accepted
}

// wire turns a script's text into bytes. A line ends with CRLF, and ␊ is a bare LF.
func (s *scene) wire(text, forwarding string) []byte {
	return []byte(strings.NewReplacer("\n", "\r\n", "␊", "\n", "HOST", s.host, "¶", forwarding).Replace(text))
}

// write does not wait for a reader, since the same goroutine is to be that.
func (s *scene) write(to net.Conn, text string) (wait func()) {
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, _ = to.Write(s.wire(text, "")) // the reader notices
	}()
	return func() { <-written }
}

func (s *scene) expect(from net.Conn, who, text string) {
	s.t.Helper()
	want := s.wire(text, s.forwarding)
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); err != nil || !bytes.Equal(got, want) {
		s.t.Fatalf("the %s got %.400q (%v), want %.400q", who, got[:n], err, want)
	}
}

func (s *scene) expectEnd(from net.Conn, who string, want error) {
	s.t.Helper()
	if rest, err := io.ReadAll(from); len(rest) > 0 || !errors.Is(err, want) {
		s.t.Fatalf("the %s got %.400q and the end %v, want nothing and %v", who, rest, err, want)
	}
}

// up has the client send and the service receive; down is the reverse.
func up(text string) move   { return upAs(text, text) }
func down(text string) move { return downAs(text, text) }

func upAs(sent, received string) move {
	return func(s *scene) {
		wait := s.write(s.client, sent)
		s.expect(s.service(), "service", received)
		wait()
	}
}

func downAs(sent, received string) move {
	return func(s *scene) {
		wait := s.write(s.service(), sent)
		s.expect(s.client, "client", received)
		wait()
	}
}

func clientEnds(s *scene) {
	_ = s.client.(interface{ CloseWrite() error }).CloseWrite()
	s.expectEnd(s.service(), "service", nil)
}

func serviceEnds(s *scene) {
	_ = s.service().(*net.TCPConn).CloseWrite()
	s.expectEnd(s.client, "client", nil)
}

func abort(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

func clientResets(s *scene) {
	abort(s.client)
	s.expectEnd(s.service(), "service", syscall.ECONNRESET)
}

func serviceResets(s *scene) {
	abort(s.service())
	s.expectEnd(s.client, "client", syscall.ECONNRESET)
}

// refusedMidUpload has the service answer and close while the client floods it.
func refusedMidUpload(answer string) move {
	return func(s *scene) {
		flooded := make(chan struct{})
		go func() {
			defer close(flooded)
			for piece, err := make([]byte, 64<<10), error(nil); err == nil; {
				_, err = s.client.Write(piece)
			}
		}()
		s.expect(s.service(), "service", "\x00")
		s.write(s.service(), answer)()
		_ = s.service().Close()
		s.expect(s.client, "client", answer)
		abort(s.client)
		<-flooded
	}
}

// dribbled makes a move of each byte.
func dribbled(direction func(string) move, text string) move {
	return func(s *scene) {
		for _, c := range strings.ReplaceAll(text, "\n", "\r␊") {
			direction(string(c))(s)
		}
	}
}
